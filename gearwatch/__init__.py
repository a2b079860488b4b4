"""The front door: command line, Python API, demo and displays. docs/python.md has the API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gearwatch.api import GearwatchError, Monitor, analyze, read_recording

__all__ = ["GearwatchError", "Monitor", "analyze", "read_recording"]


def __getattr__(name: str) -> object:
    """The API is imported on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'gearwatch' has no attribute '{name}'")
    return getattr(import_module("gearwatch.api"), name)
