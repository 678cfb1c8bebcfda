"""The cache of decoded files: the entry format, lookup, building and upkeep."""
