"""Exports, and the notes by which an import knows them."""
