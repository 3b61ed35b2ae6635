"""Closed forms for networks that are linear and Gaussian throughout."""
