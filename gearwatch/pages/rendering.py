"""Filling in the templates. Everything that goes into them is escaped."""

import time
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import jinja2
import plotly

from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.machine.faults import FAULTS
from gearwatch.fleet import phrases
from gearwatch.pages.signal_plots import distinct

_STATIC = Path(__file__).with_name("static")
STATIC_FILES = {
    "style.css": _STATIC / "style.css",
    "plots.js": _STATIC / "plots.js",
    "live.js": _STATIC / "live.js",
    "plotly.min.js": Path(str(files(plotly))) / "package_data" / "plotly.min.js",
}


def local_time(moment: datetime | float) -> str:
    unix_s = moment.timestamp() if isinstance(moment, datetime) else moment
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_s))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gearwatch.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: "" if value is None else value,
)
_TEMPLATES.globals["fault_kinds"] = FAULTS
_TEMPLATES.filters |= {
    "fault": phrases.fault_phrase,
    "why": phrases.why_phrase,
    "remaining": phrases.remaining_phrase,
    "duration": phrases.duration_phrase,
    "distinct": distinct,
    "local_time": local_time,
    "percent": lambda share: "-" if share is None else f"{100 * share:.1f} %",
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values, zone=time.strftime("%Z"))


def write_report(path: Path, template: str, **values: object) -> None:
    """One page that needs no other file and no network. Raises InputError."""
    inlined = {name: file.read_text(encoding="utf-8") for name, file in STATIC_FILES.items()}
    write_atomically(path, render(f"reports/{template}", inlined=inlined, **values).encode())
