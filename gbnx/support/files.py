"""Atomic file writes, and detection of text encodings."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

lazy import chardet

LEGACY_ENCODING = "Windows-1252"
"""Assumed for text that is not Unicode, as Excel writes it in Western locales."""


def write_atomically(path: str | os.PathLike[str], content: str | bytes | Iterable[str]) -> None:
    """Replace the file at `path` by `content`, entirely or not at all.

    Text is written as UTF-8. An iterable of chunks avoids holding all of it in memory.
    """
    chunks = [content] if isinstance(content, str | bytes) else content
    payload = (chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    destination = Path(path)
    if (
        destination.exists() and not destination.is_file()
    ):  # A pipe or a device must not be replaced.
        with destination.open("wb") as file:
            file.writelines(payload)
        return
    target = destination.resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary.open("xb") as file:
            file.writelines(payload)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def detect_encoding(content: bytes) -> str:
    """Return the Unicode encoding of `content`, or else `LEGACY_ENCODING`.

    A table has too few letters to distinguish other code pages.
    """
    candidates = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
    result = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=candidates)
    return result["encoding"] or "utf-8"
