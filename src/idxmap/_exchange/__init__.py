"""Datasets from and to pictures, CSV and NumPy files."""
