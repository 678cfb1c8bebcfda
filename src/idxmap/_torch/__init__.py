"""What idxmap.torch exports."""
