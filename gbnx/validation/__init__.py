"""Cross-validation, and tests of a graph against a table."""
