"""Table readers, column screening, and graph file formats."""
