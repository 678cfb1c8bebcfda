"""Finds a dataset's files in a folder or by its name, fetches them, and opens them."""
