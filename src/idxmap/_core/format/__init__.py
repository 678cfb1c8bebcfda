"""The IDX format and its containers: reading, explaining faults, writing."""
