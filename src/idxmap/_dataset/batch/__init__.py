"""Batches: the order of an epoch, each rank's shard of it, and the form of the arrays."""
