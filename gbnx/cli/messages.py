"""Terminal messages, with the library's keyword arguments rewritten as command-line options."""

import re
import shlex
import sys
from typing import TextIO

_OPTION_NAMES = (
    "sheet|header_line|separator|decimal|encoding|na_values|keep|drop|ones|missing|replicates|"
    "threshold|folds|runs|restarts|score|penalty|method|n_jobs|rows|alpha|seed|groups|time|lags|"
    "weights|kinds|contrast|outcome_level|through|na_as_level"
)
_QUOTED = r"""'[^']*'|"[^"]*\""""
# Quoted text is matched too, so that nothing inside it is rewritten.
_KEYWORD = re.compile(
    rf"""(?<!\w)(?<!--na-values )(?<!--kinds )(?:{_QUOTED}|({_OPTION_NAMES})=(?=(['"\d-]?)))"""
)
_DICT_ITEM = re.compile(rf"({_QUOTED}): (?:({_QUOTED})|(\[[^]]*\]|[-+.\w]+))")
_DICT_KEYWORD = re.compile(rf"(na_values|kinds)=\{{(?:{_DICT_ITEM.pattern}(?:, )?)+\}}")
_DATASET_CALL = re.compile(rf"""Dataset\(data, ((?:{_QUOTED}|[^()'"])*)\)""")
_CONTROL_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PHRASES = {
    "as_drawn=True": "--as-drawn",
    "show_rows=True": "--show-rows",
    "groups=False": "--no-groups",
    "time=False": "--no-time",
    "state it in Constraints": "state it in the constraints file",
    "state them in Constraints": "state them in the constraints file",
    " in Dataset or screen_dataset": "",
    "Call fit first": "Run gbnx fit first",
}


def escape_controls(text: object) -> str:
    """Return `text` with escapes for the control characters that a terminal would interpret."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def translate_keywords(message: str) -> str:
    """Rewrite keyword arguments in `message` as options: ``missing='em'`` as ``--missing 'em'``."""
    message = _DATASET_CALL.sub(lambda match: match[1].removesuffix("..."), message)
    message = _DICT_KEYWORD.sub(_format_repeated_option, message)
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _KEYWORD.sub(_format_option, message)


def _format_option(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    return f"--{match[1].replace('_', '-')}{' ' if match[2] else ''}"


def _format_repeated_option(match: re.Match[str]) -> str:
    """Rewrite ``kinds={'a': 'log', 'b': ['x', 'y']}`` as ``--kinds a=log --kinds b=x,y``."""
    pairs = []
    for key, quoted, unquoted in _DICT_ITEM.findall(match[0]):
        text = quoted[1:-1] or re.sub(r"[][' ]", "", unquoted)
        values = text.split(",") if unquoted and match[1] == "na_values" else [text]
        pairs += [f"{key[1:-1]}={value}" for value in values]
    return " ".join(f"--{match[1].replace('_', '-')} {shlex.quote(pair)}" for pair in pairs)


def print_message(message: str, file: TextIO | None = None) -> None:
    """Print `message` on one line of `file`, by default stderr."""
    print(escape_controls(translate_keywords(message)), file=file or sys.stderr, flush=True)


def describe_error(error: Exception) -> str:
    """Return the message of `error` on one line, without an error number or a type name."""
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows, columns or draws."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return " ".join(str(error).splitlines())
