"""Runs a dataset's `__getitem__` once on placeholders, and plans batches from what it did."""
