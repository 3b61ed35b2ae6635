"""The models of single nodes, and the array form of a fitted network."""
