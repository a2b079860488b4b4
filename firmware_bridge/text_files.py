"""Files that people type or save from a spreadsheet."""

from pathlib import Path

import chardet

from firmware_bridge.errors import InputError

# What editors and spreadsheets write. The last is Excel's and Notepad's Western code page.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def encoding_of(content: bytes) -> str | None:
    """None where the content is not text."""
    return chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
        "encoding"
    ]


def read_text_file(path: Path, limit_mb: float) -> str:
    """Returns the text with Unix line ends. Raises InputError."""
    try:
        with path.open("rb") as file:
            content = file.read(round(limit_mb * 1e6) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(content) > limit_mb * 1e6:
        raise InputError(f"{path} is over the limit of {limit_mb:g} MB; is it the right file?")
    encoding = encoding_of(content)
    if encoding is None:
        raise InputError(f"{path} is no text file; from a spreadsheet, save it as CSV UTF-8")
    return content.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")
