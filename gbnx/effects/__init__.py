"""Causal effects, and the tests of the graph on which they rest."""
