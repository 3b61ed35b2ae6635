"""Model selection for a given DAG: each node's family, its terms, and its outliers."""
