"""A gateway on loopback, and the systems of a plant that read it or feed it."""

import asyncio
import email
import email.policy
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from firmware_bridge.settings import load_settings
from gearwatch.gateway.config import GatewayConfig
from gearwatch.gateway.service import serve
from tests.processes import PATIENCE_S, free_port, wait_for

CONFIGS = Path(__file__).parents[2] / "configs"


def in_minutes(minutes):
    return (datetime.now(timezone.utc) + timedelta(minutes=minutes)).isoformat()


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def write_config(folder, url, **sections):
    path = folder / "gateway.yaml"
    path.write_text(json.dumps({"mqtt": {"url": url}, **sections}, default=str))
    return path


def destination(folder, url, name="hook", **settings):
    (folder / f"{name}.txt").write_text(url + "\n")
    return {"url_file": f"{name}.txt", **settings}


def get(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    finally:
        connection.close()


@contextmanager
def gateway_process(config, **options):
    command = [sys.executable, "-m", "gearwatch", "gateway", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@contextmanager
def on_a_thread(work):
    """Runs `work(stop, started)` on an event loop of its own."""
    loop, stop, started, errors = asyncio.new_event_loop(), asyncio.Event(), threading.Event(), []

    def run():
        try:
            loop.run_until_complete(work(stop, started.set))
        except Exception as error:
            errors.append(error)
            started.set()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    started.wait(PATIENCE_S)
    try:
        if not errors:
            yield loop
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(PATIENCE_S)
        loop.close()
        if errors:
            raise errors[0]


def gateway(folder, url, **sections):
    """In this process, which is quicker to start."""
    config = load_settings(GatewayConfig, write_config(folder, url, **sections))
    return on_a_thread(lambda stop, started: serve(config, stop, lambda _: started()))


def mbpoll(port, first, count=1, kind="3", *more):
    """The values, or None if it fails. Kind 3 is input registers, and 4 holding registers."""
    words = [program("mbpoll"), "-1", "-0", "-B", "-o", 10, "-p", port, "-t", kind, "-r", first]
    words += ["127.0.0.1", *more] if more else ["-c", count, "127.0.0.1"]
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    values = re.findall(r"^\[\d+\]:\s+(\S+)", result.stdout, re.MULTILINE)
    return None if result.returncode else [float(value) for value in values]


@contextmanager
def prometheus(folder, target_port):
    """Yields a function that runs a query. The example rules are loaded."""
    port, config = free_port(), folder / "prometheus.yml"
    job = {"job_name": "gearwatch", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    settings = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(CONFIGS / "prometheus-alerts.yaml")],
        "scrape_configs": [job],
    }
    config.write_text(json.dumps(settings))
    command = [program("prometheus"), f"--config.file={config}"]
    command += [f"--storage.tsdb.path={folder / 'tsdb'}", f"--web.listen-address=127.0.0.1:{port}"]

    def query(text):
        with suppress(OSError, ValueError):  # it is still starting
            return json.loads(get(port, f"/api/v1/query?query={quote(text)}"))["data"]["result"]

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()


class SparkplugHost:
    def __init__(self, broker_port):
        python = os.environ.get("PYSPARKPLUG_PYTHON")
        if not python:
            pytest.skip("PYSPARKPLUG_PYTHON does not name a Python that has pysparkplug")
        self.heard = []
        self.process = subprocess.Popen(
            [python, "-I", Path(__file__).with_name("sparkplug_host.py"), str(broker_port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()
        self.expect("connected")

    def _listen(self):
        for line in self.process.stdout:
            self.heard.append(json.loads(line))

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def of(self, kind):
        return [message for message in list(self.heard) if message["type"] == kind]

    def expect(self, kind, count=1):
        return wait_for(lambda: self.of(kind)[count - 1 :], f"{kind} number {count}")[0]

    def values(self, device):
        """What a SCADA system would show. It is empty while the device is dead."""
        values = {}
        for message in list(self.heard):
            kind, is_own = message["type"], message["device"] == device
            if kind in ("connected", "NBIRTH", "NDEATH") or (is_own and kind == "DDEATH"):
                values = {}
            elif is_own and (kind == "DBIRTH" or values) and not message["historical"]:
                values |= message["values"]
        return values

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._thread.join()
        self.process.__exit__(None, None, None)


class Inbox:
    def __init__(self):
        self.messages = []
        """Each is a title and a body."""

    @property
    def titles(self):
        return [title for title, _ in list(self.messages)]

    def expect(self, text):
        return wait_for(lambda: [b for t, b in list(self.messages) if text in t], text)[0]


class Webhook(Inbox):
    def __init__(self):
        super().__init__()
        self.is_broken, self.refusals, inbox = False, 0, self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if is_broken := inbox.is_broken:
                    inbox.refusals += 1
                else:
                    inbox.messages.append((sent["title"], sent["message"]))
                self.send_response(503 if is_broken else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/secret-token"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class MailServer(Inbox):
    def __enter__(self):
        controller, port = pytest.importorskip("aiosmtpd.controller"), free_port()
        self.url = f"mailto://127.0.0.1:{port}?from=gateway@plant.example&to=shift@plant.example"
        self._server = controller.Controller(self, "127.0.0.1", port, ready_timeout=PATIENCE_S)
        self._server.start()
        return self

    async def handle_DATA(self, _server, _session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        assert mail.get_content_type() == "text/plain"
        self.messages.append((str(mail["Subject"]), mail.get_content()))
        return "250 OK"

    def __exit__(self, *_):
        self._server.stop()


def drive(port, registers):
    """A Modbus server whose registers, from 0, follow the list."""
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice

    async def refresh(_function, _start, _address, _count, memory, _values):
        memory[: len(registers)] = registers

    async def work(stop, started):
        memory = SimData(0, count=len(registers), datatype=DataType.REGISTERS)
        server = ModbusTcpServer(SimDevice(1, memory, action=refresh), address=("127.0.0.1", port))
        await server.serve_forever(background=True)
        started()
        await stop.wait()
        await server.shutdown()

    return on_a_thread(work)
