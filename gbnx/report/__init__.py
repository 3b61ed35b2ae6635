"""The whole analysis of a table, as one page that works offline."""
