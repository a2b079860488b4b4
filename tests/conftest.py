import json
import os
import re
import shutil
from types import SimpleNamespace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from agent.models.model import Model
from export.rollout.signing import generate_keys
from gearwatch import cli
from tests.dashboards import CHROMIUM_OPTIONS
from tests.devices import compile_bridge
from tests.machines import QUICK_TRAINING, Machine, write_data_set
from tests.processes import PATIENCE_S, Mosquitto, Subscriber

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def built_in():
    return Model.load()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A model trained on one simulated machine, with that machine's later recordings."""
    pytest.importorskip("torch")
    folder, machine = tmp_path_factory.mktemp("site"), Machine()
    training = write_data_set(folder, machine, "train", seconds=6)
    test = write_data_set(folder, machine, "test", seconds=4)
    (folder / "quick.yaml").write_text(json.dumps(QUICK_TRAINING))
    path = folder / "site.gwm"
    assert not cli.main(
        [
            "train",
            *map(
                str,
                (
                    training,
                    "-o",
                    path,
                    "--config",
                    folder / "quick.yaml",
                    "--report",
                    folder / "site.html",
                ),
            ),
        ]
    )
    return SimpleNamespace(
        folder=folder,
        training=training,
        test=test,
        path=path,
        model=Model.load(path),
        machine=machine,
    )


@pytest.fixture
def gearwatch(capsys):
    """Runs a command, and returns its exit code and what it printed."""

    def run(*words):
        capsys.readouterr()
        code = cli.main([str(word) for word in words])
        out, err = capsys.readouterr()
        lines = [json.loads(line) for line in out.splitlines() if line.startswith("{")]
        return SimpleNamespace(code=code, out=out, err=err, lines=lines)

    return run


@pytest.fixture(scope="session")
def c_bridge(tmp_path_factory):
    return compile_bridge(tmp_path_factory.mktemp("c"))


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker.port) as listening:
        yield listening


@pytest.fixture
def key(tmp_path):
    """The private key; devices trust plant.pub beside it."""
    return generate_keys(tmp_path / "plant")[0]


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Its driver holds this thread's event loop, so it ends with each module."""
    api, program = pytest.importorskip("playwright.sync_api"), shutil.which("chromium")
    if program is None:
        pytest.skip("Chromium is not installed")
    api.expect.set_options(timeout=1000 * PATIENCE_S)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_OPTIONS)


@pytest.fixture
def new_page(browser):
    """Takes Playwright's options. A script error, or a request beyond loopback, fails the test."""
    pages, errors, urls = [], [], []

    def opened(**options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: urls.append(request.url))
        return page

    yield opened
    for page in pages:
        page.close()
    assert not errors
    assert all(re.match(r"https?://127\.0\.0\.1:|file:|data:|blob:", url) for url in urls)


@pytest.fixture
def page(new_page):
    return new_page()
