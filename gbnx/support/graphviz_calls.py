"""What any use of Graphviz needs. pygraphviz carries it inside this process."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import graphviz

LOCK = threading.Lock()
"""To be held throughout, as Graphviz keeps its state in global variables."""


def escape_label(text: str) -> str:
    """Return the label that Graphviz shows as `text`, and not as HTML, an entity or an escape."""
    return graphviz.nohtml(graphviz.escape(text.replace("&", "&amp;")).replace("\n", r"\n"))


@contextmanager
def capture_stderr() -> Iterator[IO[bytes]]:
    """Yield a file that takes what Graphviz prints, which does not pass through `sys.stderr`."""
    with tempfile.TemporaryFile(buffering=0) as file:
        stderr = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
