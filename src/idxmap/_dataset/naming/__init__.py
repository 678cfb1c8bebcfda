"""What the names of files say. A dataset reads its split from them, and saves under them."""
