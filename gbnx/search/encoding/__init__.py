"""The selection of a table's encoding before a search: its transforms, splines and penalties."""
