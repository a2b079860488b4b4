"""A real dashboard process, and messages for it from devices that do not exist."""

import csv
import io
import json
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest

from agent.captures.recorder import AssetCaptures, CaptureSettings
from agent.captures.sender import CaptureSender
from agent.delivery.settings import MqttSettings
from agent.messages.asset import Capture
from tests.processes import PATIENCE_S, wait_for

# The pop-ups of the address bar take a second of CPU in each new window. This list replaces
# Playwright's own, so it also has the features of that one which would reach for the network.
_UNWANTED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AimEnabled,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    f"--disable-features={_UNWANTED}",
]


class Dashboard:
    def __init__(self, folder, url, *options):
        pytest.importorskip("flask")
        self.url, self.folder = url, folder / "dashboard"
        self.table = self.folder / "data.csv"
        words = ["dashboard", "--broker", url, "--data-dir", self.folder, "--port", 0, *options]
        self.command = [sys.executable, "-m", "gearwatch", *map(str, words)]

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[-1]
        return self

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def await_broker(self):
        wait_for(lambda: "Nothing here is current" not in self.ask("/").text, "the broker")

    def table_at(self, path):
        return list(csv.DictReader(io.StringIO(self.ask(path).text.removeprefix("\ufeff"))))

    def ask(self, path, form=None, **headers):
        connection = HTTPConnection(urlsplit(self.address).netloc, timeout=PATIENCE_S)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        response = connection.getresponse()
        answer = SimpleNamespace(
            status=response.status, text=response.read().decode(errors="replace")
        )
        connection.close()
        return answer

    def post(self, path, **form):
        return self.ask(path, form, Origin=self.address.rstrip("/"))

    def expect(self, path, text):
        return wait_for(lambda: text in (page := self.ask(path).text) and page, f"{text} on {path}")


class ThreadedDashboard(Dashboard):
    """The same server in this process, which saves the seconds that its imports take."""

    def start(self):
        from gearwatch.dashboard.server import DashboardSettings, serving

        self._stack = ExitStack()
        settings = DashboardSettings(MqttSettings(url=self.url), self.folder, port=0)
        self.address = self._stack.enter_context(serving(settings))
        return self

    def stop(self):
        self._stack.close()


class Gate:
    """A relay to a port on loopback, that can be shut. With `tls`, it is a proxy that adds that."""

    def __init__(self, port, tls=None):
        self.is_open, self._tls = True, tls
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"{'https' if tls else 'mqtt'}://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = self._server.accept()[0], port
                threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, client, port):
        with (
            suppress(OSError),
            self._tls.wrap_socket(client, server_side=True) if self._tls else client as near,
            socket.create_connection(("127.0.0.1", port)) as far,
        ):
            other = {near: far, far: near}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.is_open:
                source = select.select(list(other), [], [])[0][0]
                if not (chunk := source.recv(2**16)):
                    return
                other[source].sendall(chunk)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.close()


def message(kind, name, ago_s=0.0, **fields):
    """The topic and the payload. `name` is DEVICE or DEVICE/ASSET."""
    moment = datetime.now(timezone.utc) - timedelta(seconds=ago_s)
    payload = dict(zip(("device", "asset"), name.split("/"), strict=False))
    payload |= {"schema": f"gearwatch.{kind}/1", "time": moment.isoformat()}
    if kind == "fault":
        payload["valid_until"] = (moment + timedelta(seconds=600)).isoformat()
    return f"gearwatch/{name}/{kind}", json.dumps(payload | fields)


def publish(subscriber, kind, name, **fields):
    retain = kind not in ("event", "telemetry", "step")
    subscriber.client.publish(*message(kind, name, **fields), 1, retain).wait_for_publish()


def send_capture(subscriber, name, asset, block, verdict):
    """As an agent would, of a block of whole seconds. Returns its id."""
    device, own = name.split("/")
    captures = AssetCaptures(asset, CaptureSettings(after_s=0))
    captures.recorder.see(block, time.time())
    identifier = captures.begin(verdict, None)
    outbox = Mock(limit_bytes=2**30)
    outbox.send = lambda message: subscriber.client.publish(
        message.topic, message.encode(), 1, True
    )
    (finished,) = captures.recorder.finished
    seconds = np.split(block.samples, round(block.duration_s), axis=1)
    finished.windows = [replace(block, samples=second) for second in seconds]
    CaptureSender(device, Mock(), outbox).keep_and_send(own, finished)
    return identifier


def capture_at(start_s, **fields):
    header = {"time": "2027-01-01T00:00:00Z", "device": "d", "asset": "a", "state": "healthy"}
    times = {"start_s": start_s, "duration_s": 5, "window_s": 1, "cause_at_s": 3}
    signal = {"sample_rate_hz": 12_800, "channels": 1, "sha256": "", "pieces": 1}
    cause = {"id": f"{start_s:032}", "stream": "0" * 32, "fault_frequencies": [], "geometry": {}}
    cause |= dict.fromkeys(["order", "tachometer_channel", "load_pct"])
    return Capture(**header | times | signal | cause | fields)
