"""Makes the samples and batches of one dataset, by a plan that has been tried."""
