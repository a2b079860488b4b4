"""Turning whatever a format's library raises for a damaged file into one kind of error."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def damage_reported(cause: str) -> Iterator[None]:
    """Raises ValueError with `cause`. Put only the library's own calls inside.

    One wrong byte can make a parser raise nearly anything, so no list of errors would be complete.
    """
    try:
        yield
    except (ModuleNotFoundError, PermissionError, FileNotFoundError):
        raise  # these have other remedies
    except Exception as error:
        raise ValueError(f"{cause} ({error})") from error
