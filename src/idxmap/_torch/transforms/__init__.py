"""Reads torchvision's transforms as native steps with the same bits and draws."""
