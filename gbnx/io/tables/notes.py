"""Notes: messages on what the reader skipped or assumed. A plain `str` note is a warning."""


class RoutineNote(str):
    """A note that the commands print, and for which `read_table` issues no warning."""


class PrivateNote(str):
    """A warning that quotes a cell or refers to a data row, and so must not reach a report."""
