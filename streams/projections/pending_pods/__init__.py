"""Which rejected pods fit a node, and since when."""
