"""Batches: the order of an epoch, the share of a rank, and the form of the arrays."""
