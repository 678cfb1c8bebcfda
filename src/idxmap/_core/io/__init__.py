"""Opening, mapping, locking and replacing files, and showing progress."""
