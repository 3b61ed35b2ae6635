"""Inference in networks that are not linear Gaussian throughout, for nodes of any family."""
