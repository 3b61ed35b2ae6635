"""Testing a graph against a table."""
