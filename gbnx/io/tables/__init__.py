"""Readers that turn delimited text, workbooks and binary table formats into a DataFrame."""
