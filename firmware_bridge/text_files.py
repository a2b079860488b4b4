"""Files that people type or save from a spreadsheet."""

from pathlib import Path

from bs4.dammit import UnicodeDammit

from firmware_bridge.errors import InputError


def decoded(content: bytes) -> UnicodeDammit:
    """By its byte-order mark, else as UTF-8, else as Excel's and Notepad's Western code page."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])


def read_text_file(path: Path, limit_mb: float) -> str:
    """With Unix line ends. Raises InputError."""
    try:
        with path.open("rb") as file:
            content = file.read(round(limit_mb * 1e6) + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(content) > limit_mb * 1e6:
        raise InputError(f"{path} is over the limit of {limit_mb:g} MB; is it the right file?")
    text = decoded(content).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path} is no text file; from a spreadsheet, save it as CSV UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
