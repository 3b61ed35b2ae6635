"""Transforms, terms and the design matrix: the only source of basis columns."""
