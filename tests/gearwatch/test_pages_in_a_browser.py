"""What the pages show of captures that are known, and how they fit a phone."""

import csv
import json
import re
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pytest
import scipy.signal

from agent.messages.asset import Verdict
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from firmware_bridge.tables.table import read_table
from gearwatch.pages.plot import unpacked
from tests.dashboards import ThreadedDashboard, publish, send_capture
from tests.machines import GEARBOX, MOTOR, QUICK_TRAINING, RATE_HZ, RPM, Machine, noise, tone
from tests.processes import Mosquitto, Subscriber

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.usefixtures("patient")

SHAFT_HZ = RPM / 60
BARELY = {"teacher": {"epochs": 2, "warm_up_epochs": 1}, "student": {"epochs": 2}}
SOUND = Verdict(state="healthy", rpm=RPM)
TRACES = "plot => JSON.stringify(plot._fullData.map(({x0, dx, y}) => ({x0, dx, y: [...y]})))"


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker.port, "none") as sender,
        ThreadedDashboard(folder, broker.url) as dashboard,
    ):
        dashboard.await_broker()

        def captured(name, machine, block, verdict=None, seconds=1):
            """Returns the page of the block's end. Unless given, the verdict is the monitor's."""
            monitor = Monitor(machine.asset, Model.load())
            verdict = verdict or monitor.push(block)[-1].verdict
            publish(sender, "fault", name, **verdict.model_dump(mode="json"))
            kept = replace(block, samples=block.samples[:, -seconds * RATE_HZ :])
            path = f"capture?id={send_capture(sender, name, machine.asset, kept, verdict)}"
            dashboard.expect(f"/asset?name={quote(name)}", path)
            return dashboard.address + path

        yield SimpleNamespace(dashboard=dashboard, sender=sender, captured=captured)


@pytest.fixture
def still_page(page):
    """Plotly takes seconds to start, so most tests look at the plots that come with the page."""
    page.route("**/plotly.min.js", lambda route: route.abort())
    return page


def figure_of(page, title):
    """Its traces, and the end of its horizontal axis."""
    plot = page.get_by_role("img", name=title, exact=True)
    figure = json.loads(plot.get_attribute("data-figure"))
    traces = [trace | {"y": unpacked(trace["y"])} for trace in figure["data"]]
    assert plot.locator(".still .trace").count() == len(traces)
    return traces, figure["layout"]["xaxis"]["range"][1]


def plot_of(page, title):
    plot = page.get_by_role("img", name=title, exact=True)
    expect(plot.locator(".scatterlayer .trace").first).to_be_attached()
    return plot


def drawn(plot):
    """As text, since Playwright passes long lists slowly."""
    return json.loads(plot.evaluate(TRACES))


def peak_of(trace):
    place = int(np.argmax(trace["y"]))
    return place * trace["dx"], trace["y"][place]


def scipys_peak(samples):
    """A flat-top window reads a tone's RMS truly, wherever it lies between two bins."""
    hz, power = scipy.signal.periodogram(samples, RATE_HZ, "flattop", scaling="spectrum")
    return pytest.approx((hz[power.argmax()], power.max() ** 0.5), rel=0.02)


def test_a_modulated_tone_is_plotted_as_scipy_gives_it(page, plant):
    machine = Machine()
    samples = tone(3000.5, 2, seconds=12) * (1 + tone(107.4, 0.5, seconds=12))
    samples += tone(420.3, 0.5, seconds=12) + noise(rms=0.01, shape=samples.shape)
    page.goto(plant.captured("d/tones", machine, machine.as_block(samples), SOUND, 12))
    band = scipy.signal.butter(8, 1600, "highpass", fs=RATE_HZ, output="sos")
    envelope = np.abs(scipy.signal.hilbert(scipy.signal.sosfiltfilt(band, samples[0])))
    velocity = tone(420.3, 0.5 * 9806.65 / (2 * np.pi * 420.3), seconds=12)[0]
    for title, truth in {
        "Spectrum": samples[0],
        "Envelope spectrum": envelope,
        "Velocity spectrum": velocity,
    }.items():
        assert peak_of(drawn(plot_of(page, title))[0]) == scipys_peak(truth)
    expect(page.locator("#plot-envelope-spectrum")).to_contain_text("a modulation of 50 %")

    waveform = plot_of(page, "Waveform")
    expect(waveform).to_contain_text("lowest and highest")
    waveform.evaluate("plot => Plotly.relayout(plot, {'xaxis.range': [2, 2.01]})")
    expect(waveform.locator(".legend")).to_have_text("samples")
    (zoomed,) = drawn(waveform)
    assert (zoomed["x0"], zoomed["dx"]) == (2, 1 / RATE_HZ)
    assert zoomed["y"][:128] == samples[0, 2 * RATE_HZ :][:128].tolist()

    spectrum = plot_of(page, "Spectrum")
    spectrum.evaluate("plot => Plotly.relayout(plot, {'yaxis.range': [-1.29, -1.21]})")
    assert spectrum.locator(".ytick").count() > 1

    plot = plot_of(page, "Envelope spectrum")
    plot.scroll_into_view_if_needed()
    area = plot.locator(".nsewdrag").first.bounding_box()
    top_hz = plot.evaluate("plot => plot.layout.xaxis.range[1]")
    at = area["x"] + area["width"] * 107.4 / top_hz, area["y"] + area["height"] * (1 - 1 / 1.45)
    page.mouse.move(*at)
    expect(plot.locator(".hovertext")).to_contain_text(re.compile(r"g RMS107.*Hz, order 3\.6"))
    page.mouse.click(*at)
    expect(page.get_by_label("Harmonics of")).to_have_value(re.compile(r"107\.(39|40|4$)"))
    page.get_by_label("Sidebands at").fill("10")
    cursors = np.array(plot.evaluate("plot => plot.layout.shapes.map((shape) => shape.x0)"))
    assert all(np.abs(cursors - hz).min() < 0.1 for hz in (214.8, 322.2, 97.4, 117.4))


def test_a_fault_is_compared_with_its_baseline_in_a_chosen_band_and_in_orders(still_page, plant):
    page, machine = still_page, Machine()
    plant.captured("d/pump", machine, machine.block(1), SOUND)
    url = plant.captured("d/pump", machine, machine.block(5, "outer_race"))
    page.goto(f"{url}&low=2000&high=5000&axis=orders")
    expect(page.locator("#plot-envelope-spectrum")).to_contain_text("Of 2000 to 5000 Hz")
    (own, baseline, *marks), _ = figure_of(page, "Envelope spectrum")
    order, rms_g = peak_of(own)
    assert order == pytest.approx(3.585, rel=0.02)
    assert baseline["y"][round(order / baseline["dx"])] < rms_g / 5
    assert marks[-1]["name"] == "cited: outer race"
    assert marks[-1]["x"][0] == pytest.approx(order, rel=0.01)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as WAV").click()
    assert re.fullmatch(r"d_pump_\d{4}-.*_in-g\.wav", download.value.suggested_filename)

    page.get_by_role("link", name="Waterfall").click()
    (older, newer), _ = figure_of(page, "Envelope spectra")
    at = round(order / newer["dx"])
    assert newer["y"][at] - 1 > 5 * older["y"][at] > 0  # each lies one row above the last


def test_gear_wear_has_its_cited_lines_marked_and_no_sound_bearing(still_page, plant):
    page, machine = still_page, Machine(GEARBOX)
    monitor = Monitor(machine.asset, Model.load(), learns=False)
    for result in monitor.push(machine.block(6)):
        monitor.teach(result.window)
    monitor.end_teaching()
    block = machine.block(6, "gear_wear", severity=0.9)
    verdict = monitor.push(block)[-1].verdict
    assert verdict.fault == "gear_wear"
    page.goto(plant.captured("d/mixer", machine, block, verdict))
    for title in ("Spectrum", "Velocity spectrum"):
        traces, top_hz = figure_of(page, title)
        (cited,) = (one for one in traces if one["name"] == "cited: gear wear")
        lines_hz = verdict.findings[0].evidence.lines_hz
        assert all(np.nanmin(np.abs(unpacked(cited["x"]) - hz)) < 0.01 for hz in lines_hz)
        assert max(lines_hz) < top_hz
    assert len(figure_of(page, "Envelope spectrum")[0]) == 1
    assert page.get_by_role("img", name="Synchronous average").count() == 2


def test_the_cause_of_an_iso_alarm_is_in_view(still_page, plant):
    page, machine = still_page, Machine(MOTOR | {"machine_class": "medium_rigid"})
    block = machine.as_block(machine.samples(5) + tone(420, 3, seconds=5))
    page.goto(plant.captured("d/blower", machine, block))
    expect(page.locator(".finding").first).to_contain_text("is in zone D")
    (velocity, *_), top_hz = figure_of(page, "Velocity spectrum")
    assert peak_of(velocity)[0] == pytest.approx(420, abs=1)
    assert top_hz > 420


def test_labels_are_questioned_corrected_and_removed_and_then_train_a_model(
    still_page, plant, tmp_path, gearwatch
):
    page, machine, table = still_page, Machine(GEARBOX), plant.dashboard.table
    sound = plant.captured("d/hoist", machine, machine.block(5), SOUND, 5)
    block = machine.block(8, ("outer_race", "output.load"), severity=0.9)
    faulty = plant.captured("d/hoist", machine, block, seconds=5)

    def press(button, answer, typed=""):
        if typed:
            page.get_by_label("Another label").fill(typed)
        page.get_by_role("button", name=button).click()
        expect(page.locator("#label")).to_contain_text(answer)

    page.goto(sound)
    press("Save ball", "Labelled ball", typed="ball")
    expect(page.locator("button.main")).to_have_text("Save")
    press("Remove the label", "What is it?")
    press("Save helthy", "Did you mean healthy?", typed="helthy")
    assert "lthy" not in table.read_text()
    press("Save healthy", "Labelled healthy")
    page.goto(faulty)
    press("Confirm outer_race", "Labelled outer_race")
    _, row = csv.DictReader(table.read_text().splitlines())
    assert (float(row["bpfo"]), float(row["rpm"])) == pytest.approx((3.053, RPM * 31 / 70), 1e-3)

    assert [row.entry.label for row in read_table(table)] == ["healthy", "outer_race"]
    (tmp_path / "quick.yaml").write_text(json.dumps(QUICK_TRAINING | BARELY))
    options = ("-o", tmp_path / "site.gwm", "--config", tmp_path / "quick.yaml")
    assert gearwatch("train", table, *options).code == 0
    assert Model.load(tmp_path / "site.gwm").card.site.classes == ("healthy", "outer_race")

    for broken in (table.read_text().rstrip() + ",stray\n", ""):
        table.write_text(broken)
        page.goto(faulty)
        expect(page.locator("#label")).to_contain_text("until the table is mended")
        expect(page.get_by_role("img", name="Envelope spectrum")).to_contain_text("BPFO")
        assert table.read_text() == broken
    table.unlink()


def test_a_part_of_the_picture_leads_to_its_trend_against_its_baseline(page, plant):
    machine = Machine(GEARBOX)
    plant.captured("d/winder", machine, machine.block(6, ("outer_race", "input.drive_end")))
    for ago_s, state, height_db in ((60, "healthy", 2), (50, "healthy", 4), (0, "warning", 21)):
        lines = {"input.drive_end": {"outer_race_db": height_db}}
        publish(plant.sender, "telemetry", "d/winder", ago_s=ago_s, state=state, indicators=lines)
    page.goto(f"{plant.dashboard.address}asset?name=d/winder")
    expect(page.get_by_role("link", name="70-tooth gear: nothing found")).to_be_visible()
    page.get_by_role("link", name=re.compile("drive-end bearing: (warning|alarm)")).click()
    trend = page.get_by_role("img", name="Outer race")
    expect(trend).to_have_attribute("data-figure", re.compile(r"21\.0"))
    trend.hover()
    measured, baseline = drawn(plot_of(page, "Outer race"))
    assert (list(filter(None, measured["y"])), baseline["y"]) == ([2, 4, 21], [3, 3])


def test_a_search_keeps_the_filter_and_a_removed_asset_says_so(page, plant):
    for name, state in (("s/one", "alarm"), ("s/two", "warning")):
        publish(plant.sender, "fault", name, state=state, findings=[{"fault": "vane_pass"}])
    plant.dashboard.expect("/", "s/two")
    page.goto(f"{plant.dashboard.address}?state=alarm")
    page.get_by_role("searchbox").fill("Vane pass")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator("tbody .name").all_inner_texts() == ["s/one"]
    page.get_by_role("link", name="s/one").click()
    expect(page.get_by_role("heading", name="s/one")).to_be_visible()
    plant.sender.client.publish("gearwatch/s/one/fault", b"", 1, True)
    expect(page.get_by_role("alert")).to_contain_text("has been removed")
    page.route(re.compile("/asset"), lambda route: route.fulfill(status=401))
    expect(page.get_by_role("alert")).to_contain_text("The token has changed")


def test_text_from_devices_stays_text_and_every_page_fits_a_phone(new_page, plant):
    text = "<img src=x onerror=alert(1)>\"'&{{7*7}}" + "w" * 80
    finding = {"fault": text, "component": text, "evidence": {"summary": text}}
    name, machine = f"{text}/{text}", Machine()
    publish(plant.sender, "status", text, online=True, model=text, problems=[text])
    verdict = Verdict(state="alarm", fault=text, findings=[finding], model=text, rpm=RPM)
    capture = plant.captured(name, machine, machine.block(1), verdict)
    page = new_page(viewport={"width": 360, "height": 700}, has_touch=True)
    paths = ["", "devices", "reports", "report"]
    paths += [f"{kind}?name={quote(name)}&part=input" for kind in ("asset", "part", "waterfall")]
    for url in (capture, *(plant.dashboard.address + path for path in paths)):
        page.goto(url)
        expect(page.locator("main")).to_contain_text("From" if url.endswith("reports") else text)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("header small")).to_be_visible()
        controls = page.locator("main :is(.tab, select, .bar > button):visible")
        assert min(controls.evaluate_all("all => all.map((e) => e.offsetHeight)") or [40]) >= 40


def test_reports_read_without_scripts_and_zoom_with_them(new_page, site, tmp_path, gearwatch):
    table = tmp_path / "hostile.csv"
    listed = site.test.read_text().replace("test_", f"{site.folder}/test_")
    table.write_text(listed.replace(",pitted,", ",<b>bold</b>,"))
    gearwatch("evaluate", site.path, table, "--report", tmp_path / "site.html")
    gearwatch("evaluate", "built-in", table, "--report", tmp_path / "built-in.html")
    for name in ("pitted", "healthy"):
        options = ("--rate", RATE_HZ, "--rpm", RPM, "--bearing", "6205")
        report = ("--report", tmp_path / f"{name}.html")
        gearwatch("analyze", site.folder / f"test_{name}.npy", *options, *report)
    scores = ("Confusion", "Recall", "Calibration", "Embedding map")
    signals = ("Waveform", "Spectrum", "Envelope spectrum", "Velocity spectrum")
    page = new_page(java_script_enabled=False)
    page.emulate_media(media="print")
    for path, titles, texts in (
        (site.folder / "site.html", scores, ["sharing recording and part but no sample"]),
        (tmp_path / "site.html", scores, ["<b>bold</b>"]),
        (tmp_path / "built-in.html", scores, ["the recording in 0 of 3 rows"]),
        (tmp_path / "healthy.html", signals, ["Nothing found", "outer race (BPFO, 106.3"]),
        (tmp_path / "pitted.html", signals, ["Every rolling element strikes", "BPFO 3.585"]),
    ):
        page.goto(path.as_uri())
        for title in titles:
            shapes = page.get_by_role("img", name=title, exact=True).locator(
                "svg svg > :is(rect, path)"
            )
            expect(shapes.first).to_be_attached()
        shown = page.locator("body").inner_text()
        assert all(text in shown for text in ("Written at 2", *texts))
    page = new_page()
    page.goto(path.as_uri())
    envelope = drawn(plot_of(page, "Envelope spectrum"))[0]
    assert peak_of(envelope)[0] == pytest.approx(3.585 * SHAFT_HZ, rel=0.02)
