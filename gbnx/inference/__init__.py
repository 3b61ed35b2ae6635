"""Queries, predictions and causal questions on a fitted network."""
