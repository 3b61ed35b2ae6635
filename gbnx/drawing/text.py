"""Names as the labels of drawings, plots and pages."""

import re

MAX_LABEL_LENGTH = 32
"""In characters. A longer name wraps in a node, and is shortened on an axis."""

_FORBIDDEN_IN_XML = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def sanitize_text(name: object) -> str:
    """Return `name` as one line of text, without the control characters that XML forbids."""
    return _FORBIDDEN_IN_XML.sub(" ", str(name))


def shorten_label(name: object) -> str:
    """Return `name` as a label, with an ellipsis in the middle beyond `MAX_LABEL_LENGTH`."""
    text, half = sanitize_text(name), MAX_LABEL_LENGTH // 2
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"
