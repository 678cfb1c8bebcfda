"""Tables of any format: reading their cells, and telling what each column holds."""
