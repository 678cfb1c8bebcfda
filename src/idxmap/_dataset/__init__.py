"""A dataset: segments of rows, the rows chosen from them, and labels."""
