"""Files that people type or save from a spreadsheet."""

from pathlib import Path

import ftfy

from firmware_bridge.errors import InputError


def decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding: UTF-16 by its mark, or UTF-8, or else a Western code page.

    Raises UnicodeError for what is no text.
    """
    text, encoding = ftfy.guess_bytes(content)
    if "\0" in text:
        raise UnicodeError("it holds zero bytes")
    return text.removeprefix("\ufeff"), encoding


def read_text_file(path: Path, limit_mb: float) -> str:
    """Returns the text with Unix line ends. Raises InputError."""
    try:
        with path.open("rb") as file:
            content = file.read(round(limit_mb * 1e6) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(content) > limit_mb * 1e6:
        raise InputError(f"{path} is over the limit of {limit_mb:g} MB; is it the right file?")
    try:
        return decode(content)[0].replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError as error:
        raise InputError(
            f"{path} is no text file; from a spreadsheet, save it as CSV UTF-8"
        ) from error
