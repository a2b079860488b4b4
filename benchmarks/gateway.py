"""The gateway with every output on, under a fleet that reports every second.

The fleet repeats the payloads of a real agent under other names, with levels that always differ.
Twice a second one asset goes into alarm, and a client of each output notes when it sees that.
"""

import argparse
import json
import multiprocessing
import re
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from asyncua.sync import Client
from asyncua.ua import NodeId
from pymodbus.client import ModbusTcpClient

from benchmarks.common import Usage, print_table
from gearwatch.gateway.config import BLOCK_REGISTERS
from tests.gearwatch import plant
from tests.machines import simulated
from tests.processes import AgentProcess, Mosquitto, Subscriber, free_port

ASSETS_A_DEVICE = 4
ALARM_EVERY_S = 0.5
POLL_EVERY_S = 0.25
SCRAPE_EVERY_S = 15
ALARM_CODE = 5
OUTPUTS = ("Sparkplug B", "OPC UA", "Modbus TCP", "Prometheus", "Home Assistant", "Webhook")


def real_payloads(folder):
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker.port) as heard,
        AgentProcess(folder, broker.url, {"fan": simulated()}),
    ):
        payloads = {kind: heard.expect(kind, state="healthy") for kind in ("fault", "telemetry")}
        return payloads | {kind: heard.expect(kind) for kind in ("life", "status")}


def report(port, names, payloads, alarms):
    """The fleet, in a process of its own. `alarms` holds when each asset is to go into alarm."""
    client, rng, alarmed = Subscriber(port, "none").client, np.random.default_rng(0), set()

    def send(kind, name, **fields):
        now = datetime.now(timezone.utc)
        payload = payloads.get(kind, payloads["fault"]) | {"time": now.isoformat()} | fields
        retain = kind not in ("event", "telemetry")
        client.publish(f"gearwatch/{name}/{kind}", json.dumps(payload), kind == "event", retain)

    def send_verdict(number):
        until = datetime.fromtimestamp(time.time() + 30, timezone.utc).isoformat()
        state = "alarm" if number in alarmed else "healthy"
        send("fault", names[number], state=state, valid_until=until)

    started = time.monotonic()
    for step in count():
        second, part = divmod(step, 100)
        time.sleep(max(0, started + step / 100 - time.monotonic()))
        for number in range(part, len(names), 100):
            if second == 0 or (second + number) % 10 == 0:
                send_verdict(number)
                send("life", names[number], health=round(rng.random(), 3))
                if number % ASSETS_A_DEVICE == 0:
                    send("status", names[number].partition("/")[0])
            levels = {key: [rng.random()] for key in ("rms_g", "velocity_mm_s", "kurtosis")}
            send("telemetry", names[number], **levels)
        if len(alarmed) < len(alarms) and 0 < alarms[number := len(alarmed)] <= time.monotonic():
            alarmed.add(number)
            alarms[number] = time.monotonic()
            send_verdict(number)
            send("event", names[number], id=str(number), state="alarm")


class Clients:
    """Notes when each output first shows each asset in alarm."""

    def __init__(self, stack, names, watched, broker_port, ports, hook):
        self.seen = {output: {} for output in OUTPUTS}
        self._names, self._watched, self._ports, self._hook = names, watched, ports, hook
        topics = [f"spBv1.0/plant1/DDATA/gearwatch/{n.replace('/', ':')}" for n in watched]
        topics += [f"gearwatch-home-assistant/gateway/{name}/state" for name in watched]
        client = stack.enter_context(Subscriber(broker_port, "none")).client
        client.on_message = self._heard
        client.subscribe([(topic, 0) for topic in topics])
        url = f"opc.tcp://127.0.0.1:{ports['opcua']}"
        opcua = stack.enter_context(Client(url, timeout=60, watchdog_intervall=60))
        nodes = [opcua.get_node(NodeId(f"{name}/state_code", 2)) for name in names]
        while not all(data.StatusCode.is_good() for data in opcua.read_attributes(nodes)):
            time.sleep(2)
        handler = SimpleNamespace(datachange_notification=self._changed)
        opcua.create_subscription(1000 * POLL_EVERY_S, handler).subscribe_data_change_many(nodes)
        self._modbus = ModbusTcpClient("127.0.0.1", port=ports["modbus"], timeout=60)
        stack.enter_context(self._modbus)
        self._stop = threading.Event()
        jobs = {self._poll: POLL_EVERY_S, self._scrape: 2 * POLL_EVERY_S, self._read_hook: 0.01}
        jobs[lambda: plant.get(ports["prometheus"], "/metrics")] = SCRAPE_EVERY_S
        for job in jobs.items():
            (thread := threading.Thread(target=self._repeat, args=job)).start()
            stack.callback(thread.join)
        stack.callback(self._stop.set)

    def _note(self, output, name):
        self.seen[output].setdefault(name, time.monotonic())

    def _repeat(self, job, every_s):
        while not self._stop.wait(every_s):
            job()

    def _heard(self, _client, _data, message):
        if b"alarm" in message.payload:
            levels = message.topic.replace(":", "/").split("/")
            if levels[0] == "spBv1.0":
                self._note("Sparkplug B", "/".join(levels[-2:]))
            else:
                self._note("Home Assistant", "/".join(levels[2:4]))

    def _changed(self, node, value, _data):
        if value == ALARM_CODE:
            self._note("OPC UA", node.nodeid.Identifier.rpartition("/")[0])

    def _poll(self):
        """Alarms come in the order of the list, so it reads on from the last."""
        while (number := len(self.seen["Modbus TCP"])) < len(self._watched):
            answer = self._modbus.read_input_registers(number * BLOCK_REGISTERS)
            if answer.registers != [ALARM_CODE]:
                return
            self._note("Modbus TCP", self._names[number])

    def _scrape(self):
        text = plant.get(self._ports["prometheus"], "/metrics?name[]=gearwatch_state_code")
        for asset, device in re.findall(r'asset="(\w+)",device="(\w+)"} 5', text):
            self._note("Prometheus", f"{device}/{asset}")

    def _read_hook(self):
        while self._hook.messages:
            for name in re.findall(r"Alarm on (\w+/\w+)", self._hook.messages.pop(0)[1]):
                self._note("Webhook", name)


def waited_s(pid):
    """How long its main thread has been ready to run while other processes had the cores."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9


def measure(folder, assets, seconds):
    names = [f"line{number // ASSETS_A_DEVICE}/asset{number}" for number in range(assets)]
    watched, payloads = names[: round(seconds / ALARM_EVERY_S)], real_payloads(folder)
    ports = {name: free_port() for name in ("prometheus", "modbus", "opcua")}
    sections = {name: {"listen": port} for name, port in ports.items()}
    sections["modbus"]["assets"] = names
    spawn = multiprocessing.get_context("spawn")
    alarms = spawn.Array("d", len(watched))
    with ExitStack() as stack:
        broker, hook = map(stack.enter_context, (Mosquitto(folder), plant.Webhook()))
        # By default, two alarms a second would be a flood, and be summed up once a minute.
        notify = [plant.destination(folder, hook.url, most_an_hour=36_000)]
        sections |= {"sparkplug": {"group": "plant1"}, "home_assistant": {}, "notify": notify}
        config = plant.write_config(folder, broker.url, **sections)
        gateway = stack.enter_context(plant.gateway_process(config))
        fleet = spawn.Process(target=report, args=(broker.port, names, payloads, alarms))
        fleet.start()
        stack.callback(fleet.kill)
        started = time.monotonic()
        clients = Clients(stack, names, watched, broker.port, ports, hook)
        print(f"Every asset was on every output after {time.monotonic() - started:.0f} s.\n")
        time.sleep(5)
        before, waited_before_s = Usage.of(gateway.pid), waited_s(gateway.pid)
        alarms[:] = before.at_s + ALARM_EVERY_S * np.arange(len(watched))
        time.sleep(seconds)
        after, kept_waiting_s = Usage.of(gateway.pid), waited_s(gateway.pid) - waited_before_s
        time.sleep(5)
    usage = 100 * after.share_since(before), 100 * kept_waiting_s / seconds, after.peak_mb
    header = ["Assets", "% of a core", "% of the time waiting for a core", "MB"]
    print_table(header, [[assets, *map(round, usage)]])
    rows = []
    for output, seen in clients.seen.items():
        delays_s = np.array([seen.get(name, np.inf) for name in watched]) - alarms[:]
        figures = np.percentile(delays_s, [50, 99, 100], method="inverted_cdf")
        rows.append([output, f"{len(seen)} of {len(watched)}", *(f"{s:.2f}" for s in figures)])
    print_table(["Output", "Alarms seen", "Median, s", "99 %, s", "Longest, s"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=100)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), **vars(parser.parse_args()))
