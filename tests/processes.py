"""Real brokers, subscribers and agents on loopback."""

import atexit
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import paho.mqtt.client as mqtt
import pytest

from agent.runtimes.onnx_runtime import why_unsafe

CPU_RUNTIME = "numpy-cpu" if why_unsafe() else "onnxruntime-cpu"
PATIENCE_S = float(os.environ.get("GEARWATCH_TEST_PATIENCE_S", 60))
# Only the latest are held, since paho's select() fails once a process has 1,024 open files.
_PORTS_RESERVED = 32 if sys.platform == "linux" else 0


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


_reserved = []
atexit.register(lambda: [holder.close() for holder in _reserved])


def free_port():
    """A port on which nothing listens, and which the system gives to no other test meanwhile.

    A socket stays bound to it. Linux lets a server with SO_REUSEADDR listen there all the same.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    _reserved.append(holder)
    while len(_reserved) > _PORTS_RESERVED:
        _reserved.pop(0).close()
    return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if self.program is None:
            pytest.skip("Mosquitto is not installed")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / f"mosquitto-{self.port}.conf"
        self.config.write_text(
            f"user {getpass.getuser()}\nmax_queued_messages 0\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.process = None

    def start(self):
        self.process = subprocess.Popen(
            [self.program, "-c", self.config], stderr=subprocess.DEVNULL
        )
        wait_for(lambda: is_listening(self.port), "Mosquitto")
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Subscriber:
    """Plain paho, as a user's script would be."""

    def __init__(self, port, topic="gearwatch/#", credentials=None, session=None):
        self.messages = []
        self.subscribed = False
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, session, not session)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self.client.on_subscribe = lambda *_: setattr(self, "subscribed", True)
        self.client.on_message = lambda _c, _u, message: self.messages.append(message)
        self.client.reconnect_delay_set(1, 1)
        if credentials:
            self.client.username_pw_set(*credentials)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        wait_for(lambda: self.subscribed, "the subscription")

    def payloads(self, ending):
        heard = [m.payload for m in list(self.messages) if m.topic.endswith(ending)]
        return [json.loads(payload) for payload in heard if payload]

    def expect(self, ending, check=lambda _: True, **fields):
        def match():
            for payload in self.payloads(ending):
                if fields.items() <= payload.items() and check(payload):
                    return payload
            return None

        return wait_for(match, f"{fields} on {ending}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class AgentProcess:
    def __init__(self, folder, url, assets, **settings):
        self.config = folder / "agent.yaml"
        config = {"device": "line3", "mqtt": {"url": url}, "assets": assets, **settings}
        self.config.write_text(json.dumps(config, default=str))
        self.process = None

    def start(self, **options):
        command = [sys.executable, "-m", "gearwatch", "run", self.config]
        self.process = subprocess.Popen(command, **options)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self if self.process and self.process.poll() is None else self.start()

    def __exit__(self, *_):
        self.kill()


class FlakyLink:
    """A TCP relay to a broker that can fall silent without closing anything."""

    def __init__(self, broker_port):
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"
        self.budget_bytes = float("inf")
        """How much more it passes on, in either direction."""
        self.connections = 0
        threading.Thread(target=self._accept, args=(broker_port,), daemon=True).start()

    def _accept(self, broker_port):
        with suppress(OSError):
            while True:
                ends = self.server.accept()[0], socket.create_connection(("127.0.0.1", broker_port))
                self.connections += 1
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, target):
        silent = False
        with suppress(OSError), source:
            while chunk := source.recv(4096):
                self.budget_bytes -= len(chunk)
                silent = silent or self.budget_bytes < 0
                if not silent:
                    target.sendall(chunk)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.close()


class StrictBroker(FlakyLink):
    """Mosquitto behind the rules of AWS IoT Core, for clients that speak MQTT 5.

    A wildcard gets no retained message. More than 8 filters in a packet, more than 50 on a
    connection, or a message to a topic with `forbidden` in it closes the connection.
    """

    def __init__(self, broker_port, forbidden=b"\xff"):
        self.forbidden = forbidden
        self.breaches = 0
        super().__init__(broker_port)

    def _relay(self, source, target):
        filters = set()
        with suppress(OSError, IndexError), source.makefile("rb") as stream:
            while True:
                header = stream.read(2)
                while header[-1] & 0x80:
                    header += bytes([stream.read(1)[0]])
                size = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(header[1:]))
                body = bytearray(stream.read(size))
                if not self._allows(header[0] >> 4, body, filters):
                    self.breaches += 1
                    break
                target.sendall(header + body)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def _allows(self, kind, body, filters):
        if kind == 3:
            return self.forbidden not in body[2 : 2 + body[1]]
        subscribing, at, count = kind == 8, 3, 0
        while kind in (8, 10) and at < len(body):
            name = bytes(body[at + 2 : at + 2 + body[at + 1]])
            at, count = at + 2 + len(name) + subscribing, count + 1
            (filters.add if subscribing else filters.discard)(name)
            if subscribing and b"+" in name:
                body[at - 1] |= 0x20  # the option that asks for no retained messages
        return count <= 8 and len(filters) <= 50
