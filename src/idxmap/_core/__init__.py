"""All that `load` and `save` need. It imports nothing of idxmap but `_native`."""
