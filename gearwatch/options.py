"""Options that several commands share."""

import argparse
import math
from importlib import import_module
from pathlib import Path
from typing import Any

from firmware_bridge.errors import InputError

BUILT_IN = "built-in"


def model_path(text: str) -> Path | None:
    """None stands for the built-in model."""
    return None if text == BUILT_IN else Path(text)


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=model_path, metavar="M.gwm", help="default: built-in")


def add_model_and_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=model_path, metavar="M.gwm", help=f"a bundle, or {BUILT_IN}")
    add_table(parser)


def add_table(parser: argparse.ArgumentParser, metavar: str = "DATA.csv") -> None:
    parser.add_argument("table", type=Path, metavar=metavar, help="a data-set table or folder")


def add_seed(parser: argparse.ArgumentParser) -> None:
    def seed(text: str) -> int:
        if not 0 <= int(text) < 2**32:
            raise ValueError(text)
        return int(text)

    parser.add_argument("--seed", type=seed, metavar="N", help="default: 0")


def add_number(
    parser: argparse.ArgumentParser, name: str, may_be_zero: bool = False, **settings: Any
) -> None:
    """Add an option that takes a positive number. `float` alone would also take nan and inf."""

    def number(text: str) -> float:
        value = float(text)
        if not (0 < value < math.inf or (may_be_zero and value == 0)):
            least = "0 or more" if may_be_zero else "above 0"
            raise InputError(f"{name} must be a finite number, {least}, not {text}")
        return value

    parser.add_argument(name, type=number, **settings)


def given(**options: Any) -> dict[str, Any]:
    """Leave out the options that are None, so that their defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def require_writable(path: Path, not_over: Path | None = None) -> None:
    """Check an output's path at the start, so that a mistake does not waste a long run."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: name a file in a folder that exists")
    if not_over and path.resolve() == not_over.resolve():
        raise InputError(f"{path} is the input itself; choose another name for -o")


def require_new_wav(path: Path) -> None:
    if path.suffix.lower() != ".wav":
        raise InputError(f"the samples are saved as WAV, so name a .wav file, not {path}")
    if path.exists():
        raise InputError(f"{path} exists, and a recording is never written over; name another")
    require_writable(path)


def add_report_option(parser: argparse.ArgumentParser) -> None:
    def page(text: str) -> Path:
        # Its suffix keeps a slip of the hand from writing over a table, a model or a recording.
        if Path(text).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report writes a page, so name a .html file, not {text}")
        require_writable(Path(text))
        import_module("gearwatch.pages.rendering")  # a missing extra, too, fails before the work
        return Path(text)

    parser.add_argument("--report", type=page, metavar="PAGE.html", help="also write the plots")
