"""Searches over causal orders. Given an order, each node can choose its parents on its own."""
