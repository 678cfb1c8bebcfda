"""Finds which files in a folder belong together."""
