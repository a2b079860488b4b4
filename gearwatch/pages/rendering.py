"""Filling in the templates. Everything that goes into them is escaped."""

import time
from datetime import datetime
from importlib.resources import files
from pathlib import Path

import jinja2
import plotly

from agent.messages.advice import duration_in_words, finding_in_words, part_in_words
from firmware_bridge.atomic_file import write_atomically
from gearwatch.fleet import phrases
from gearwatch.pages.reasons import checked_parts, mechanism
from gearwatch.pages.still import still

_STATIC = Path(__file__).with_name("static")
STATIC_FILES = {
    "style.css": _STATIC / "style.css",
    "plots.js": _STATIC / "plots.js",
    "workbench.js": _STATIC / "workbench.js",
    "live.js": _STATIC / "live.js",
    "plotly.min.js": Path(str(files(plotly))) / "package_data" / "plotly.min.js",
}


def local_time(moment: datetime | float) -> str:
    """A time from before a change of the clocks names its zone, since an hour may come twice."""
    local = time.localtime(_unix_s(moment))
    zone = "" if local.tm_gmtoff == time.localtime().tm_gmtoff else " %Z"
    return time.strftime(f"%Y-%m-%d %H:%M:%S{zone}", local)


def _unix_s(moment: datetime | float) -> float:
    return moment.timestamp() if isinstance(moment, datetime) else moment


def _age(moment: datetime | float) -> str:
    age_s = time.time() - _unix_s(moment)
    return duration_in_words(age_s) if age_s >= 60 else "under a minute"


def _sentence(text: str | None) -> str:
    return f"{text[:1].upper()}{text[1:]}" if text else ""


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("gearwatch.pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: "" if value is None else value,
)
_TEMPLATES.globals |= {"checked_parts": checked_parts, "mechanism": mechanism}
_TEMPLATES.filters |= {
    "why": phrases.why_phrase,
    "remaining": phrases.remaining_phrase,
    "advice": phrases.advice_phrase,
    "finding": finding_in_words,
    "part": part_in_words,
    "duration": duration_in_words,
    "age": _age,
    "sentence": _sentence,
    "still": still,
    "local_time": local_time,
    "percent": lambda share: "-" if share is None else f"{100 * share:.1f} %",
}


def render(template: str, **values: object) -> str:
    page = _TEMPLATES.get_template(f"{template}.html")
    return page.render(values, zone=time.strftime("%Z"), now_s=time.time())


def render_report(template: str, scripts: bool = True, **values: object) -> str:
    """One page that needs no other file and no network. Scripts only add zooming."""
    names = ["style.css", "plotly.min.js", "plots.js"] if scripts else ["style.css"]
    inlined = {name: STATIC_FILES[name].read_text(encoding="utf-8") for name in names}
    return render(f"reports/{template}", inlined=inlined, **values)


def write_report(path: Path, template: str, **values: object) -> None:
    """Raises InputError."""
    write_atomically(path, render_report(template, True, **values).encode())
