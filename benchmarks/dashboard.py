"""The dashboard under a fleet that reports every second, as a browser sees it."""

import argparse
import json
import multiprocessing
import os
import shutil
import socket
import struct
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import count, cycle
from pathlib import Path
from statistics import median
from unittest.mock import Mock

from playwright.sync_api import sync_playwright

from agent.live.asset_publisher import AssetPublisher
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from benchmarks.common import Usage, print_table
from gearwatch.dashboard.history import History
from gearwatch.dashboard.trends import SPANS
from tests.dashboards import CHROMIUM_OPTIONS, Dashboard, message
from tests.machines import GEARBOX, Machine
from tests.processes import Mosquitto

WATCHED_S = 30
OPENINGS = 5
ASSETS_A_DEVICE = 5
CONNECT = 0x10, b"\0\4MQTT\4\2\0\0\0\0"
PUBLISH_AT_QOS_1 = 0x32
WATCH_FRAMES = """() => {
    window.longestFrameMs = 0;
    let last = performance.now();
    const frame = () => {
        longestFrameMs = Math.max(longestFrameMs, performance.now() - last);
        last = performance.now();
        requestAnimationFrame(frame);
    };
    requestAnimationFrame(frame);
}"""
OPENED_S = """() => new Promise((done) => requestAnimationFrame(() => {
    setTimeout(() => done(performance.now() / 1000));
}))"""


def gearbox_telemetry():
    """The body of what a real agent sends for a gearbox."""
    machine, outbox = Machine(GEARBOX), Mock(count=lambda _: 0)
    result = Monitor(machine.asset, Model.load()).push(machine.block(10))[-1]
    AssetPublisher("", "", 0, outbox).telemetry(result, 0)
    own = {"schema_", "time", "device", "asset", "seq"}
    return json.loads(outbox.send.call_args.args[0].model_dump_json(exclude=own))


def packet(kind, body):
    """paho would take most of a core to send for a large fleet, so packets are written here."""
    more, rest = divmod(len(body), 128)
    return bytes([kind, rest | 128, more] if more else [kind, rest]) + body


def report(port, assets, telemetry, sent):
    body, numbers = json.dumps(telemetry, separators=(",", ":"))[1:], cycle(range(1, 2**16))

    def published(topic, payload, retain=True):
        head = struct.pack(f"!H{len(topic)}sH", len(topic), topic.encode(), next(numbers))
        return packet(PUBLISH_AT_QOS_1 | retain, head + payload.encode())

    link, started_at = socket.create_connection(("127.0.0.1", port)), time.monotonic()
    link.sendall(packet(*CONNECT))
    threading.Thread(target=lambda: all(iter(lambda: link.recv(2**16), b""))).start()
    for second, number in ((s, n) for s in count() for n in range(assets)):
        device = f"line{number // ASSETS_A_DEVICE}"
        name, state = f"{device}/asset{number}", "healthy" if number % 20 else "warning"
        topic, header = message("telemetry", name, seq=second + 1)
        link.sendall(published(topic, f"{header[:-1]},{body}", retain=False))
        if second == 0 or (second + number) % 10 == 0:
            link.sendall(published(*message("fault", name, state=state)))
            link.sendall(published(*message("life", name, health=0.9)))
            if number % ASSETS_A_DEVICE == 0:
                link.sendall(published(*message("status", device, online=True)))
        sent.value += 1
        if number % 25 == 0:
            time.sleep(max(0, started_at + second + number / assets - time.monotonic()))


@contextmanager
def reporting(port, assets, telemetry):
    """In a process of its own, so that it does not hold up the browser's driver."""
    sent = multiprocessing.Value("q")
    process = multiprocessing.Process(target=report, args=(port, assets, telemetry, sent))
    process.start()
    try:
        yield sent
    finally:
        process.kill()


def store_a_day(folder, name):
    folder.mkdir()
    with closing(History(folder / "history.db")) as history:
        step_s, points = SPANS["day"]
        for point in range(points):
            unix_s, value = time.time() - point * step_s, 0.5 + point % 7 / 20
            history.add_point(name, "levels", unix_s, [value, value, 3 + value, 1780])
            history.add_point(name, "life", unix_s, [value, 1e5 * value, 2e5 * value, 4e5 * value])
        history.commit(everything=True)


def opening_s(browser, dashboard, path, shown):
    """Medians until it is painted, with an empty cache: by the clock, and in CPU time.

    The CPU time is that of the page's process, and all that the server did meanwhile.
    """
    times_s, cpu_s = [], []
    for _ in range(OPENINGS):
        with closing(browser.new_page()) as page:
            tools = page.context.new_cdp_session(page)
            tools.send("Performance.enable")
            before_s = Usage.of(dashboard.process.pid).cpu_s
            page.goto(dashboard.address + path)
            times_s.append(page.evaluate(OPENED_S))
            server_s = Usage.of(dashboard.process.pid).cpu_s - before_s
            metrics = {
                m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]
            }
            cpu_s.append(server_s + metrics["ProcessTime"])
            assert page.locator(shown).count()
    return f"{median(times_s):.2f} ({median(cpu_s):.2f})"


def measure(folder, browser, assets, telemetry):
    store_a_day(folder / "dashboard", "line0/asset0")
    with (
        Mosquitto(folder) as broker,
        Dashboard(folder, broker.url) as dashboard,
        reporting(broker.port, assets, telemetry) as sent,
    ):
        dashboard.expect("/", f"All {assets}")
        fleet_s = opening_s(browser, dashboard, "", f"text=All {assets}")
        asset_s = opening_s(browser, dashboard, "asset?name=line0/asset0", ".trace")
        with closing(browser.new_page()) as page:
            page.goto(dashboard.address)
            page.evaluate(WATCH_FRAMES)
            before, sent_before = Usage.of(dashboard.process.pid), sent.value
            time.sleep(WATCHED_S)
            after, rate = Usage.of(dashboard.process.pid), (sent.value - sent_before) / WATCHED_S
            longest_ms = page.evaluate("longestFrameMs")
        assert "never arrived" not in dashboard.ask("/events.csv").text
        newest = dashboard.table_at("/trends.csv?name=line0/asset1&span=10+min")
        newest_s = max(datetime.fromisoformat(r["time"]).timestamp() for r in newest if r["rms_g"])
        assert time.time() - newest_s < 10, "the dashboard has not kept up"
    figures = longest_ms, 100 * after.share_since(before), after.peak_mb, rate
    return [assets, fleet_s, asset_s, *map(round, figures), f"{os.getloadavg()[0]:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=int, nargs="*", default=[50, 500, 2000])
    sizes, body = parser.parse_args().assets, gearbox_telemetry()
    header = ["Assets", "Fleet page, s (CPU)", "Asset page, s (CPU)", "Longest frame, ms"]
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS
        )
        print_table(
            [*header, "% of a core", "MB", "Readings a second", "Load"],
            (measure(Path(tempfile.mkdtemp(dir=scratch)), chromium, n, body) for n in sizes),
        )
