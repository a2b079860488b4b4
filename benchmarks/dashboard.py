"""The dashboard under a fleet that reports every second, as a browser sees it."""

import shutil
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.common import Usage, print_table
from tests.dashboards import Dashboard, message
from tests.processes import Mosquitto, Subscriber

WATCHED_S = 20
ASSETS_A_DEVICE = 5
BANDS = {"band_edges_hz": list(range(17)), "bands_db": [[-40.5] * 16]}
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


def report(client, assets, stop):
    rng, second = np.random.default_rng(0), 0
    while not stop.wait(1 - time.monotonic() % 1):
        for number in range(assets):
            device = f"line{number // ASSETS_A_DEVICE}"
            name, levels = f"{device}/asset{number}", [float(rng.uniform(0.1, 1))]
            client.publish(*message("telemetry", name, rms_g=levels, kurtosis=levels, **BANDS), 1)
            if second == 0 or (second + number) % 10 == 0:
                state = "healthy" if number % 20 else "warning"
                client.publish(*message("fault", name, state=state), 1, True)
                client.publish(*message("life", name, health=levels[0]), 1, True)
                client.publish(*message("status", device, online=True), 1, True)
        second += 1


def measure(folder, page, assets):
    stop = threading.Event()
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker.port, "none") as fleet,
        Dashboard(folder, broker.url) as dashboard,
    ):
        threading.Thread(target=report, args=(fleet.client, assets, stop)).start()
        dashboard.expect("/", f"All {assets}")
        opening_s = []
        for path, shown in (("asset?name=line0/asset0", ".trace"), ("", f"text=All {assets}")):
            started = time.monotonic()
            page.goto(dashboard.address + path)
            page.wait_for_selector(shown, state="attached")
            opening_s.append(f"{time.monotonic() - started:.2f}")
        time.sleep(2)
        page.evaluate(WATCH_FRAMES)
        before = Usage.of(dashboard.process.pid)
        time.sleep(WATCHED_S)
        after, longest_ms = Usage.of(dashboard.process.pid), page.evaluate("longestFrameMs")
        stop.set()
    return [
        assets,
        *opening_s[::-1],
        f"{longest_ms:.0f}",
        f"{100 * after.share_since(before):.0f}",
        f"{after.peak_mb:.0f}",
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        print_table(
            ["Assets", "Fleet page, s", "Asset page, s", "Longest frame, ms", "% of a core", "MB"],
            (measure(Path(tempfile.mkdtemp(dir=scratch)), tab, count) for count in (50, 500, 2000)),
        )
