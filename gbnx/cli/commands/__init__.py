"""The command functions. Each docstring is the text of its ``--help``."""
