"""A browser, a dashboard, a broker and an agent, through outages and people's orders."""

import json
import re
import shutil
import signal
import ssl
import subprocess
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from tests.dashboards import Dashboard, Gate, ThreadedDashboard, publish
from tests.machines import MOTOR, RATE_HZ, Machine
from tests.processes import AgentProcess, Mosquitto, Subscriber, wait_for

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.usefixtures("patient")

CONFIGS = Path(__file__).parents[2] / "configs"
SECRET = "a-secret-of-some-length"
QUICK = {"learning_s": 0, "learning_windows": 4, "clear_windows": 2, "settling_s": 2}
SHORT_CAPTURES = {"before_s": 1, "after_s": 0}


def replayed(path, samples, pace=6, **settings):
    np.save(path, samples.T)
    source = {"type": "replay", "file": path, "sample_rate_hz": RATE_HZ, "scale": 1, "pace": pace}
    return MOTOR | {"source": source | {"loop": True}, "delays": QUICK} | settings


def persistent_broker(folder):
    return Mosquitto(
        folder, f"allow_anonymous true\npersistence true\npersistence_location {folder}"
    )


def moment(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


@pytest.fixture(scope="module")
def recurring(tmp_path_factory):
    """An asset whose fault comes and goes, so that every outage has events."""
    machine = Machine()
    samples = np.hstack([machine.samples(8), machine.samples(5, "outer_race")])
    return replayed(tmp_path_factory.mktemp("signal") / "a.npy", samples, pace=10)


def await_a_new_fault(folder):
    def faults():
        kept = [json.loads(path.read_text()) for path in folder.glob("state/captures/[0-9]*.json")]
        return sum(one["capture"]["fault"] == "outer_race" for one in kept)

    before = faults()
    wait_for(lambda: faults() > before + 1, "a fault")  # the first may have begun earlier


@pytest.mark.parametrize("outage", ["agent back first", "dashboard back first", "dashboard off"])
def test_every_event_reading_and_waveform_outlasts_an_outage(page, recurring, tmp_path, outage):
    with ExitStack() as stack:
        broker = stack.enter_context(persistent_broker(tmp_path))
        witness = stack.enter_context(Subscriber(broker.port, session="witness"))
        agents_way, dashboards_way = (stack.enter_context(Gate(broker.port)) for _ in range(2))
        agent = AgentProcess(tmp_path, agents_way.url, {"pump": recurring}, captures=SHORT_CAPTURES)
        dashboard = stack.enter_context(ThreadedDashboard(tmp_path, dashboards_way.url))
        dashboard.await_broker()
        stack.enter_context(agent)
        dashboard.expect("/asset?name=line3/pump", "state healthy")
        if outage == "dashboard off":
            dashboard.stop()
            await_a_new_fault(tmp_path)
            agent.stop()
            dashboard.start()
        else:
            agents_way.is_open = dashboards_way.is_open = False
            broker.stop()
            await_a_new_fault(tmp_path)
            dashboard.expect("/", "Nothing here is current")
            broker.start()
            if outage == "dashboard back first":
                dashboards_way.is_open = True
                dashboard.await_broker()
            agents_way.is_open = True
            await_a_fresh_reading(witness)
            agent.stop()
            dashboards_way.is_open = True
        witness.expect("/status", online=False, reason="stopped")
        publish(witness, "event", "line3/end", id="end", state="healthy")
        witness.expect("end/event")
        events = list({event["id"]: event for event in witness.payloads("pump/event")}.values())
        assert any(event["fault"] == "outer_race" for event in events)

        page.goto(f"{dashboard.address}asset?name=line3/pump")
        rows = page.locator("#timeline tr.event")
        expect(rows.locator(".state")).to_have_text(
            [event["state"].replace("_", " ") for event in events[::-1]]
        )
        expect(rows.locator(".when")).to_have_text(
            [f"{moment(event['time']).astimezone():%Y-%m-%d %H:%M:%S}" for event in events[::-1]]
        )
        whole = {capture["id"] for capture in witness.payloads("/capture")}
        with_waveform = [event for event in events if event["capture"] in whole]
        assert with_waveform
        expect(rows.get_by_role("link", name="Waveform")).to_have_count(len(with_waveform))
        # The trend has a mean for every 2 s in which the device measured.
        steps = {moment(one["time"]).timestamp() // 2 for one in witness.payloads("/telemetry")}
        wait_for(lambda: steps <= measured_steps(dashboard), "the readings")
        expect(page.locator("#timeline tr.hole")).to_have_count(0)


def await_a_fresh_reading(witness):
    """Readings are sent in order and after the events, so then little of the backlog is left."""
    now = datetime.now().astimezone()
    witness.expect("/telemetry", lambda reading: moment(reading["time"]) > now)


def measured_steps(dashboard):
    rows = dashboard.table_at("/trends.csv?name=line3/pump&span=10+min")
    return {moment(row["time"]).timestamp() // 2 for row in rows if row["rms_g"]}


def test_what_a_broker_without_a_disk_has_lost_shows_as_a_hole(page, broker, recurring, tmp_path):
    agent = AgentProcess(tmp_path, broker.url, {"pump": recurring}, captures=SHORT_CAPTURES)
    with agent, Gate(broker.port) as way, ThreadedDashboard(tmp_path, way.url) as dashboard:
        wait_for(lambda: dashboard.ask("/asset?name=line3/pump").status == 200)
        wait_for(lambda: measured_steps(dashboard))
        way.is_open = False
        broker.stop()
        broker.start()
        with Subscriber(broker.port) as witness:
            await_a_fresh_reading(witness)
        way.is_open = True
        page.goto(f"{dashboard.address}asset?name=line3/pump")
        expect(page.locator("#timeline")).to_contain_text("of its readings never arrived")


def test_nothing_old_or_merely_stated_is_shown_as_current(page, tmp_path):
    machine = Machine()
    sound = machine.samples(8)
    still = np.tile(machine.samples(10, rpm=0), 40)
    assets = {
        name: replayed(tmp_path / f"{name}.npy", np.hstack([sound, then]), pace=4)
        for name, then in {"cut": np.zeros_like(still), "idle": still}.items()
    }
    with (
        persistent_broker(tmp_path) as broker,
        ThreadedDashboard(tmp_path, broker.url) as dashboard,
    ):
        dashboard.await_broker()
        with AgentProcess(tmp_path, broker.url, assets), Subscriber(broker.port) as witness:
            dashboard.expect("/", "line3/cut")
            page.goto(f"{dashboard.address}asset?name=line3/cut")
            verdict = page.locator("#verdict")
            expect(verdict).to_contain_text("is flat. Check the sensor and its cable.")
            expect(verdict).to_contain_text(re.compile(r"Its health is not known now. It was \d"))
            assert witness.expect("idle/telemetry", state="stopped")["rpm"] is None
            page.goto(f"{dashboard.address}asset?name=line3/idle")
            expect(verdict.locator(".state")).to_have_text("stopped")
            assert "rpm" not in verdict.inner_text()
            page.goto(dashboard.address)
            cut = page.get_by_role("row").filter(has_text="line3/cut")
            assert cut.locator("[data-title]").all_inner_texts() == ["", "", ""]

            # The broker comes back from its disk with an `online` that no will has followed.
            broker.process.send_signal(signal.SIGUSR1)
            wait_for((tmp_path / "mosquitto.db").exists)
            broker.process.kill()
        broker.stop()
        dashboard.expect("/", "Nothing here is current")
        broker.start()
        dashboard.await_broker()
        with Subscriber(broker.port) as witness:
            assert witness.expect("line3/status")["online"]
            publish(witness, "status", "marker", online=True)
        dashboard.expect("/devices", "marker")
        page.goto(f"{dashboard.address}devices")
        assert page.locator("tbody .state").all_inner_texts() == ["stale", "online"]
        page.goto(dashboard.address)
        assert page.locator("tbody .state").all_inner_texts() == ["stale", "stale"]
    expect(page.get_by_text("The dashboard does not answer")).to_be_visible()


@pytest.fixture
def guarded_broker(tmp_path):
    """The shipped config and ACL, with TLS. Every password is in `secret`."""
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("OpenSSL or Mosquitto is not installed")
    (tmp_path / "certs").mkdir()
    (tmp_path / "secret").write_text(SECRET)
    (tmp_path / "gearwatch.passwords").write_text(f"line3:{SECRET}\nworkstation:{SECRET}\n")
    shutil.copy(CONFIGS / "gearwatch.acl", tmp_path)
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=broker"
        " -addext subjectAltName=IP:127.0.0.1 -keyout certs/broker.key -out certs/broker.pem",
        "mosquitto_passwd -U gearwatch.passwords",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    shipped = (CONFIGS / "mosquitto.conf").read_text().replace("listener 8883", "")
    with Mosquitto(tmp_path, shipped.replace("/etc/mosquitto", str(tmp_path))) as broker:
        yield broker


def test_orders_do_what_the_page_says_through_tls_and_the_acl(
    new_page, guarded_broker, key, tmp_path
):
    url, certificate = guarded_broker.url.replace("mqtt", "mqtts"), tmp_path / "certs/broker.pem"
    mqtt = {"url": url, "username": "line3", "password_file": "secret", "ca_file": certificate}
    assets = {"pump": replayed(tmp_path / "a.npy", Machine().samples(20, "outer_race"), pace=3)}
    settings = {"updates": {"trusted_keys": ["plant.pub"]}, "captures": SHORT_CAPTURES}
    options = ["--key", key, "--ca-file", certificate, "--username", "workstation"]
    options += ["--password-file", tmp_path / "secret", "--token-file", tmp_path / "secret"]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    page = new_page(
        ignore_https_errors=True, http_credentials={"username": "a", "password": SECRET}
    )
    verdict, timeline = page.locator("#verdict"), page.locator("#timeline")

    def press(button, answer):
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.get_by_role("status")).to_contain_text(answer)

    with (
        AgentProcess(tmp_path, "", assets, mqtt=mqtt, **settings) as agent,
        Dashboard(tmp_path, url, *options) as dashboard,
        Gate(urlsplit(dashboard.address).port, tls) as proxy,
    ):
        page.goto(proxy.url)
        expect(page.locator("tbody tr")).to_contain_text("Outer race of the input's bearing")
        page.get_by_role("link", name="line3/pump").click()
        press("Capture now", "It will appear under Captures.")
        press("Mute", "Muted for 1 hour.")
        press("End the mute", "The mute was ended.")
        press("Mute", "Muted for 1 hour.")
        expect(page.locator("#captures")).to_contain_text("Requested")

        agent.stop()
        expect(verdict).to_contain_text("This is old")
        agent.start()
        expect(verdict.locator(".state").first).to_have_text(re.compile("warning|alarm"))
        page.get_by_label("Note", exact=True).fill("<b>Kim</b>, order 7")
        press("Acknowledge", "The findings were acknowledged.")
        expect(verdict).to_contain_text(re.compile("Acknowledged at .*: <b>Kim</b>, order 7"))
        until = page.get_by_text("Muted until").locator("+ dd").inner_text()
        assert timedelta(minutes=50) < moment(until) - datetime.now() <= timedelta(hours=1)

        page.get_by_text("Mark a repair").click()
        press("It is repaired", "any mute has ended")
        expect(timeline.locator("tr.event").first).to_contain_text("Outer race")
        expect(timeline).to_contain_text(re.compile(r"Outer race.*learning.*Muted for", re.S))
        expect(verdict).not_to_contain_text("Muted until")

        page.get_by_text("Accept a change").click()
        page.get_by_label("Why it is normal").fill("a new coupling")
        press("It is normal", "accepted as normal")
        expect(timeline.locator("tr.action .wide")).to_contain_text(
            [
                "a new coupling",
                "A repair was marked",
                "<b>Kim</b>, order 7",
                "Muted for 1 hour",
                "The mute was ended",
                "Muted for 1 hour",
                "A capture was requested",
            ]
        )
        agent.stop()
        press("Capture now", "Failed:")
        page.get_by_role("link", name="Devices").click()
        expect(page.locator("tbody")).to_contain_text(
            re.compile(r"accept: done\s*for pump\s*at \d")
        )
        assert page.url.startswith("https://")
