"""A file for each family of torchvision's transforms. Each ends with its `ROWS`."""
