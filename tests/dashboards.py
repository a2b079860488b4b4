"""A real dashboard process, and messages for it from devices that do not exist."""

import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest

from agent.messages.asset import Capture
from tests.processes import PATIENCE_S, wait_for


class Dashboard:
    def __init__(self, folder, url, *options):
        pytest.importorskip("flask")
        self.folder = folder / "dashboard"
        self.table = self.folder / "data.csv"
        words = ["dashboard", "--broker", url, "--data-dir", self.folder, "--port", 0, *options]
        self.command = [sys.executable, "-m", "gearwatch", *map(str, words)]

    def __enter__(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[-1]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0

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


def message(kind, name, ago_s=0.0, **fields):
    """The topic and the payload. `name` is DEVICE or DEVICE/ASSET."""
    moment = datetime.now(timezone.utc) - timedelta(seconds=ago_s)
    payload = dict(zip(("device", "asset"), name.split("/"), strict=False))
    payload |= {"schema": f"gearwatch.{kind}/1", "time": moment.isoformat()}
    if kind == "fault":
        payload["valid_until"] = (moment + timedelta(seconds=600)).isoformat()
    return f"gearwatch/{name}/{kind}", json.dumps(payload | fields)


def publish(subscriber, kind, name, **fields):
    retain = kind not in ("event", "telemetry")
    subscriber.client.publish(*message(kind, name, **fields), 1, retain).wait_for_publish()


def capture_at(start_s, **fields):
    header = {"time": "2027-01-01T00:00:00Z", "device": "d", "asset": "a", "state": "healthy"}
    times = {"start_s": start_s, "duration_s": 5, "window_s": 1, "cause_at_s": 3}
    signal = {"sample_rate_hz": 12_800, "channels": 1, "sha256": "", "pieces": 1}
    cause = {"id": f"{start_s:032}", "stream": "0" * 32, "fault_frequencies": [], "geometry": {}}
    cause |= dict.fromkeys(["order", "tachometer_channel", "load_pct"])
    return Capture(**header | times | signal | cause | fields)
