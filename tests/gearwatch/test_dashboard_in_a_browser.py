import json
import re

import pytest

from agent.models.model import Model
from firmware_bridge.tables.table import read_table
from tests.dashboards import Dashboard, publish
from tests.machines import QUICK_TRAINING, RPM, simulated
from tests.processes import AgentProcess

expect = pytest.importorskip("playwright.sync_api").expect

FAULT = {"fault": "outer_race", "start_s": 15, "severity": 0.9}
HIGHEST_LINE_HZ = """plot => {
    const trace = plot._fullData[0];
    return trace.dx * trace.y.indexOf(Math.max(...trace.y));
}"""


def test_from_a_fault_to_its_spectrum_to_a_label_to_a_model(
    page, broker, subscriber, key, tmp_path, gearwatch
):
    failing = simulated(faults=[FAULT]) | {"limits": {"alarm_kurtosis": 3.5}}
    assets, updates = {"fan": simulated(), "pump": failing}, {"trusted_keys": ["plant.pub"]}
    with Dashboard(tmp_path, broker.url, "--key", key) as dashboard:
        page.goto(dashboard.address)
        expect(page.get_by_text("No device has reported yet")).to_be_visible()
        with AgentProcess(tmp_path, broker.url, assets, updates=updates):
            expect(page.locator("tbody tr").first).to_contain_text(
                re.compile(r"alarm\s+line3/pump\s+outer_race")
            )
            page.get_by_role("link", name="line3/pump").click()
            page.get_by_role("link", name="Open its waveform").click()
            envelope = page.get_by_role("img", name="Envelope spectrum")
            expect(envelope).to_contain_text("BPFO")
            assert envelope.evaluate(HIGHEST_LINE_HZ) == pytest.approx(3.585 * RPM / 60, rel=0.02)
            page.get_by_role("button", name="Confirm outer_race").click()
            expect(page.get_by_role("heading", name="Labelled outer_race")).to_be_visible()

            page.goto(f"{dashboard.address}asset?name=line3/fan")
            expect(page.get_by_role("img", name="Acceleration").locator(".trace")).to_be_attached()
            page.get_by_role("button", name="Mute").click()
            expect(page.get_by_text("Muted until")).to_be_visible()
            page.get_by_role("button", name="Capture now").click()
            page.locator("#records a").first.click()
            for label in ("ball", "Healthy "):
                page.get_by_label("Another label").fill(label)
                page.get_by_role("button", name="Save").click()
                expect(
                    page.get_by_role("heading", name=f"Labelled {label.lower().strip()}")
                ).to_be_visible()

            page.get_by_role("link", name="line3/fan").click()
            page.get_by_text("Mark a repair").click()
            page.get_by_role("button", name="It is repaired").click()
            subscriber.expect(
                "fan/event", state="learning", previous={"state": "healthy", "fault": None}
            )
        page.goto(dashboard.address)
        expect(page.locator("tbody tr").first).to_contain_text(
            re.compile(r"offline\s+line3/pump\s+Was alarm")
        )
    expect(page.get_by_text("this page is out of date")).to_be_visible()

    assert [row.entry.label for row in read_table(dashboard.table)] == ["outer_race", "healthy"]
    (tmp_path / "quick.yaml").write_text(json.dumps(QUICK_TRAINING))
    options = ("-o", tmp_path / "site.gwm", "--config", tmp_path / "quick.yaml")
    assert gearwatch("train", dashboard.table, *options).code == 0
    assert Model.load(tmp_path / "site.gwm").card.site.classes == ("healthy", "outer_race")


def test_text_from_devices_stays_text_and_fits_a_phone(page, broker, subscriber, tmp_path):
    text = "<img src=x onerror=alert(1)>\"'&{{7*7}}" + "w" * 80
    finding = {"fault": text, "component": text, "evidence": {"summary": text}}
    name = f"{text}/{text}"
    publish(subscriber, "fault", name, state="alarm", fault=text, findings=[finding], model=text)
    publish(subscriber, "status", text, online=True, model=text, problems=[text])
    page.set_viewport_size({"width": 360, "height": 700})
    with Dashboard(tmp_path, broker.url) as dashboard:
        page.goto(dashboard.address)
        for link in ("Fleet", name, "Devices"):
            page.get_by_role("link", name=link, exact=True).click()
            expect(page.locator("main")).to_contain_text(text)
            assert page.locator("main img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_each_report_draws_its_plots_with_no_other_file(page, site, tmp_path, gearwatch):
    table = tmp_path / "hostile.csv"
    listed = site.test.read_text().replace("test_", f"{site.folder}/test_")
    table.write_text(listed.replace(",pitted,", ",<b>bold</b>,"))
    recording = (
        site.folder / "test_pitted.npy",
        "--rate",
        12_800,
        "--rpm",
        RPM,
        "--bearing",
        "6205",
    )
    scores = ("Confusion", "Recall", "Calibration", "Embedding map")
    gearwatch("evaluate", site.path, table, "--report", tmp_path / "site.html")
    gearwatch("evaluate", "built-in", table, "--report", tmp_path / "built-in.html")
    gearwatch("analyze", *recording, "--report", tmp_path / "verdict.html")
    for path, titles, text in (
        (site.folder / "site.html", scores, "sharing recording and part but no sample"),
        (tmp_path / "site.html", scores, "<b>bold</b>"),
        (tmp_path / "built-in.html", scores, "the recording in 0 of 3 rows"),
        (tmp_path / "verdict.html", ("Waveform", "Spectrum", "Envelope spectrum"), "BPFO"),
    ):
        page.goto(path.as_uri())
        for title in titles:
            drawn = page.get_by_role("img", name=title, exact=True).locator(".trace, .hm")
            expect(drawn.first).to_be_attached()
        expect(page.locator("main")).to_contain_text(text)
