"""Speed and accuracy of gbnx, measured beside its peers. Run ``python -m benchmarks -h``."""
