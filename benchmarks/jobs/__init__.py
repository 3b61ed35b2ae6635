"""A module per topic, each with a ``TITLE`` and a ``generate_rows()`` of `harness.BenchmarkRow`."""
