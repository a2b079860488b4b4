"""Text that comes from files and devices. This imports nothing, so that any command may use it."""


def printable(text: str) -> str:
    """Replace control characters, which could steer a terminal or add a line, with spaces."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
