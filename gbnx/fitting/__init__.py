"""Estimating each node's regression on its parents."""
