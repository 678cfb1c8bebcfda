"""Only what stored files name: see `store`."""
