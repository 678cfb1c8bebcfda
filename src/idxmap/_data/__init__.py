"""Datasets: pairs of images and labels, their order, batches, statistics and pictures."""
