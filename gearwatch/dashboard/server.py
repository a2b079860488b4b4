"""Putting the dashboard together, and serving it."""

import logging
import secrets
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from flask import Flask, Response, abort, send_file
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from agent.delivery.settings import MqttSettings
from firmware_bridge.errors import GearwatchError, InputError
from gearwatch.dashboard.access import guard, is_loopback
from gearwatch.dashboard.actions import Actions
from gearwatch.dashboard.capture_views import CaptureViews
from gearwatch.dashboard.exports import Exports
from gearwatch.dashboard.follower import HISTORY_FILE, Follower
from gearwatch.dashboard.labels import Labels
from gearwatch.dashboard.views import Views, page
from gearwatch.pages.rendering import STATIC_FILES

SHORTEST_TOKEN = 16
_LARGEST_FORM_BYTES = 16_384
_THREADS = 8


@dataclass(frozen=True)
class DashboardSettings:
    mqtt: MqttSettings
    folder: Path
    host: str = "127.0.0.1"
    port: int = 8050
    token: str | None = None
    key: Ed25519PrivateKey | None = None
    captures_mb: float = 2000.0
    comes_back: bool = True
    """Whether the broker should keep messages for it once it has ended."""


@contextmanager
def serving(settings: DashboardSettings) -> Iterator[str]:
    """Yields the address. Raises InputError."""
    _require_token(settings)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        try:
            settings.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use {settings.folder}: {error.strerror}") from error
        try:
            follower = Follower(
                settings.mqtt, settings.folder, settings.captures_mb, settings.comes_back
            )
        except sqlite3.Error as error:
            raise InputError(_unreadable(settings.folder, error)) from error
        follower.start()
        stack.callback(follower.close)
        stack.enter_context(_in_background(_app(follower, settings), listener))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        yield f"http://{host}:{listener.getsockname()[1]}/"


@contextmanager
def _in_background(app: Flask, listener: socket.socket) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    server: Any = create_server(
        app,
        channels,
        sockets=[listener],
        threads=_THREADS,
        max_request_body_size=_LARGEST_FORM_BYTES,
    )
    thread = threading.Thread(target=server.run, name="dashboard", daemon=True)
    thread.start()
    try:
        yield
    finally:
        # Requests under way finish first, and only its own thread may close Waitress's sockets.
        server.task_dispatcher.shutdown()
        with suppress(OSError):  # that thread may be done before it is woken
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def _require_token(settings: DashboardSettings) -> None:
    remedy = "make one with: openssl rand -hex 16 > token.txt"
    if settings.token is None and not is_loopback(settings.host):
        raise InputError(f"others can reach {settings.host}, so it needs --token-file; {remedy}")
    if settings.token is not None and len(settings.token) < SHORTEST_TOKEN:
        raise InputError(f"a token needs at least {SHORTEST_TOKEN} characters; {remedy}")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}; check --host and --port"
        ) from error


def _app(follower: Follower, settings: DashboardSettings) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(
        SECRET_KEY=secrets.token_bytes(),
        SESSION_COOKIE_NAME="gearwatch",
        SESSION_COOKIE_SAMESITE="Strict",
    )
    guard(app, settings.token)
    labels = Labels(settings.folder / "data.csv")
    views = Views(follower, labels, signs=settings.key is not None)
    actions = Actions(follower, labels, settings.mqtt, settings.key)
    captures, exports = CaptureViews(follower, labels), Exports(follower)
    app.get("/")(views.fleet)
    app.get("/devices")(views.devices)
    app.get("/asset")(views.asset)
    app.get("/part")(views.part)
    app.get("/capture")(captures.capture)
    app.get("/capture.wav")(captures.wav)
    app.get("/samples")(captures.samples)
    app.get("/waterfall")(captures.waterfall)
    app.get("/reports")(exports.choices)
    app.get("/report")(exports.report)
    app.get("/events.csv")(exports.events)
    app.get("/trends.csv")(exports.trends)
    app.get("/static/<name>")(_static_file)
    app.post("/label")(actions.label)
    app.post("/order")(actions.order)

    def refusal(cause: str, status: int) -> tuple[str, int]:
        return page(follower, "error", cause=cause), status

    app.errorhandler(GearwatchError)(lambda error: refusal(str(error), 404))
    app.errorhandler(HTTPException)(lambda error: refusal(error.description, error.code))
    app.errorhandler(sqlite3.Error)(lambda error: refusal(_unreadable(settings.folder, error), 500))
    return app


def _unreadable(folder: Path, error: sqlite3.Error) -> str:
    """SQLite finds damage inside a file only when it reads that part."""
    return f"cannot read {folder / HISTORY_FILE}: {error}; move it away to start anew"


def _static_file(name: str) -> Response:
    return send_file(STATIC_FILES.get(name) or abort(404))
