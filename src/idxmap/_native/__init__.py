"""The Cython core. It takes bytes and buffers, and knows nothing of files."""
