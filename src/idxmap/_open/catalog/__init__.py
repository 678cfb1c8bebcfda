"""Published datasets: their facts, their download, and opening them by name."""
