"""Local scores and independence tests, built from a table."""
