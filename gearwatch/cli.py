"""The `gearwatch` command. Only the chosen command's module is imported, so help is instant."""

import argparse
import importlib
import io
import logging
import os
import sys

from firmware_bridge.errors import GearwatchError
from gearwatch.text import printable

COMMANDS = {
    "demo": "watch a simulated gearbox develop a fault",
    "analyze": "give the verdict on one recording",
    "init": "write a first config",
    "doctor": "check this device",
    "run": "run the agent",
    "record": "save a stream and add it to a data-set table",
    "watch": "follow the fleet in a terminal",
    "dashboard": "follow the fleet in a browser",
    "gateway": "show the fleet to SCADA, PLCs and people, and feed it speeds",
    "train": "train a model from a data-set table",
    "labels": "find and mend wrong labels",
    "discover": "find groups in recordings that have no labels",
    "evaluate": "score a model on a labelled table",
    "predict": "classify each window of a table",
    "life": "fit remaining life, or replay run-to-failure recordings",
    "keygen": "make a signing key",
    "push": "sign a model and send it to a device or group",
    "configure": "sign new geometry, limits, delays and assets, and send them likewise",
    "rollback": "return to an earlier model or config",
    "repaired": "start a new baseline and life",
    "accept": "take the present vibration as normal, and keep the life",
    "acknowledge": "record that somebody has seen the findings",
    "mute": "pause alarms for a set time",
    "capture": "fetch a waveform from a device",
}
_MODULES = dict.fromkeys(("rollback", "repaired", "accept", "acknowledge", "mute"), "orders")
"""Every other command has a module of its own name."""

_LIBRARIES_OF_EXTRA = {
    "dashboard": ("flask", "waitress"),
    "demo": ("amqtt",),
    "gateway": ("apprise", "asyncua", "google", "prometheus_client", "pymodbus"),
    "reports": ("jinja2", "markupsafe", "plotly"),
    "train": ("joblib", "onnx", "PyEMD", "pywt", "sklearn", "threadpoolctl", "torch"),
}


def main(words: list[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    # Windows are small: more BLAS threads would spin and gain nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stderr)
    try:
        arguments = _parser(words[0] if words else "").parse_args(words)
        return arguments.run(arguments) or 0
    except GearwatchError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        extra = next((e for e, names in _LIBRARIES_OF_EXTRA.items() if library in names), None)
        if extra is None:
            raise
        # What a whole command needs comes in one extra, whichever library is missed first.
        extra = words[0] if words[0] in _LIBRARIES_OF_EXTRA else extra
        return _fail(
            f"{library} is missing; in the gearwatch folder run pip install '.[{extra}]', "
            f"or install gearwatch's wheel or URL with [{extra}]"
        )
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; keep the final flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"cannot use {error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}")


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gearwatch", description="Gearbox and bearing condition monitoring."
    )
    if chosen == "--version":
        from importlib.metadata import version  # it takes as long to load as all of --help

        parser.add_argument("--version", action="version", version=version("gearwatch"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"gearwatch.commands.{_MODULES.get(name, name)}")
            command.set_defaults(run=module.run, command=name)
            module.add_arguments(command)
    return parser


def _fail(message: str) -> int:
    # A message may quote a file or a device's answer.
    print("gearwatch:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return 1
