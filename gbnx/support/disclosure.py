"""The minimum cell size that keeps stored models and reports from disclosing individual rows."""

MIN_AGGREGATE_ROWS = 5
"""A figure that rests on fewer rows than this reveals their values."""
