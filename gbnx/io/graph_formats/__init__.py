"""Graph file formats, one per module. `gbnx.io.storage` selects among them."""
