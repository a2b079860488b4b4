import io
import json
import random
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from agent.delivery.connection import Incoming
from agent.messages.orders import PIECE_BYTES, SIGNING_CONTEXT, Order, order_id
from agent.models.bundle import parse_bundle
from agent.models.model import Model
from agent.models.served_model import Outcome, ServedModel
from agent.runtimes.selection import Accelerators
from agent.state_folder import StateFolder
from agent.updates import deployment, updater
from agent.updates.reporter import Reporter
from export.rollout.signing import cut_release, generate_keys, load_private_key, sign
from tests.fleet import Device, Running, renamed_bundle, window
from tests.processes import FlakyLink, wait_for

TOPIC = "gearwatch-orders/device/line3/release-all"
NEW = renamed_bundle("new")


def zip_bomb():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("card.json", bytes(40 * 2**20))
    return packed.getvalue()


@pytest.fixture
def plant(tmp_path, broker, subscriber, monkeypatch):
    """Sends orders with plain paho, so that it can also send what gearwatch never would."""
    # Unless a test asks for it, no probation ends because the machine is slow.
    monkeypatch.setattr(deployment, "_MOST_OF_REAL_TIME", 1e9)
    pairs = [generate_keys(tmp_path / name) for name in ("old", "plant", "stranger")]
    keys = {private.stem: load_private_key(private) for private, _ in pairs}

    def send(bundle=NEW, key="plant", envelope=bytes, piece=bytes, **fields):
        release, pieces = cut_release(bundle)
        usual = {"action": "activate", "number": 10, "devices": ["line3"], "release": release}
        signed = envelope(sign(Order(**usual | fields), keys[key]))
        for number, content in enumerate(pieces):
            subscriber.client.publish(f"{TOPIC}/{number}", piece(content), 1, retain=True)
        subscriber.client.publish(TOPIC, signed, 1, retain=True).wait_for_publish()
        return order_id(signed)

    def device(url=broker.url, **settings):
        settings = {"probation_s": 1e9} | settings
        return Device("line3", url, tmp_path, [public for _, public in pairs[:2]], **settings)

    @contextmanager
    def running(**settings):
        with Running(device(**settings)) as run:
            yield run.devices[0]
        assert all(outcome.prediction for outcome in run.outcomes)

    def expect(order, step):
        return subscriber.expect("line3/step", order=order, step=step)

    return SimpleNamespace(
        key=keys["plant"], send=send, device=device, running=running, expect=expect
    )


def test_an_offline_device_gets_the_release_confirms_it_and_keeps_it(plant, subscriber):
    order = plant.send(key="old")
    with plant.running(probation_s=5, probation_windows=5) as device:
        plant.expect(order, "confirmed")
        assert device.model_name == "new"
    with plant.running() as device:
        assert device.model_name == "new"
    steps = [payload["step"] for payload in subscriber.payloads("/step")]
    assert steps == ["downloading", "checking", "active", "confirmed"]


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"key": "stranger"}, "not from a trusted key"),
        ({"envelope": lambda signed: signed[64:]}, "not from a trusted key"),
        ({"envelope": lambda signed: signed.replace(b":10", b":11")}, "not from a trusted key"),
        ({"envelope": lambda signed: signed[:-1]}, "not from a trusted key"),
        ({"envelope": lambda signed: signed + bytes(10**6)}, "is over"),
        ({"piece": lambda piece: piece[:-1]}, "cut or tampered"),
        ({"piece": lambda piece: b"!" + piece[1:]}, "cut or tampered"),
        ({"devices": ["line4"]}, "another device"),
        ({"group": "hall9", "devices": []}, "another device"),
        ({"assets": ["fan"]}, "no asset fan"),
        ({"release": cut_release(NEW)[0].model_copy(update={"size": 2**40})}, "MiB"),
        ({"release": cut_release(NEW)[0].model_copy(update={"sha256": 64 * "0"})}, "do not add up"),
        ({"bundle": NEW[:-100]}, "corrupt"),
        ({"bundle": zip_bomb()}, "over the limit"),
        ({"action": "repaired", "release": None, "session": "earlier"}, "has restarted"),
    ],
)
def test_a_bad_order_is_refused_with_its_reason(plant, wrong, reason):
    with plant.running() as device:
        assert reason in plant.expect(plant.send(**wrong), "refused")["reason"]
        assert (device.model_name, device.commands.mock_calls) == ("built-in", [])


def test_replayed_and_older_orders_are_refused_after_a_restart_too(plant):
    with plant.running():
        plant.expect(plant.send(), "active")
    with plant.running() as device:
        for order in (plant.send(), plant.send(renamed_bundle("older"), number=9)):
            assert "replayed, or older" in plant.expect(order, "refused")["reason"]
        assert device.model_name == "new"


def test_a_device_without_keys_refuses_everything(plant, broker, tmp_path):
    with Running(Device("line3", broker.url, tmp_path, [])):
        assert "trusts no key" in plant.expect(plant.send(), "refused")["reason"]


def test_a_model_for_another_sensor_is_refused(plant, site):
    card = site.model.card
    layout = card.site.layout.model_copy(update={"sample_rate_hz": 51_200})
    card = card.model_copy(update={"site": card.site.model_copy(update={"layout": layout})})
    from export.bundle_writer import pack_bundle

    with plant.running():
        order = plant.send(pack_bundle(card, site.model.bundle.networks))
        assert "needs at least 45056 Hz" in plant.expect(order, "refused")["reason"]


def test_a_cut_transfer_resumes_after_a_restart(plant, broker, subscriber, tmp_path):
    bundle = renamed_bundle("large", random.Random(0).randbytes(400_000).hex())
    order = plant.send(bundle)
    with FlakyLink(broker.port) as flaky:
        flaky.budget_bytes = 3.5 * PIECE_BYTES
        with plant.running(url=flaky.url):
            wait_for(lambda: len(list((tmp_path / "line3/downloads").glob("*"))) == 3)
    with plant.running():
        plant.expect(order, "active")
    *_, still_needed = (p["pieces"] for p in subscriber.payloads("/step") if "pieces" in p)
    assert still_needed == len(cut_release(bundle)[1]) - 3
    assert not list((tmp_path / "line3/downloads").iterdir())


def test_non_finite_output_on_probation_is_rolled_back_with_no_window_missed(plant):
    with plant.running() as device:
        order = plant.send()
        plant.expect(order, "active")
        runtime = device.deployment.slots["pump"].active.model._runtimes["portable"]
        runtime.predict = lambda rows: np.nan * type(runtime).predict(runtime, rows)
        assert "non-finite" in plant.expect(order, "rolled_back")["reason"]
    with plant.running() as device:
        assert device.model_name == "built-in"


def test_a_model_that_cannot_keep_up_is_rolled_back(plant, monkeypatch):
    monkeypatch.setattr(deployment, "_MOST_OF_REAL_TIME", 0)
    with plant.running() as device:
        assert "cannot keep up" in plant.expect(plant.send(), "rolled_back")["reason"]
        assert device.model_name == "built-in"


def test_three_crashes_on_probation_roll_back_but_clean_stops_do_not(plant):
    with plant.running():
        plant.expect(plant.send(), "active")
    names = []
    for clean in (True, True, True, True, False, False, False, False):
        device = plant.device()
        names.append(device.model_name)
        if clean:
            device.deployment.note_clean_stop()
        device.close()
    assert names == ["new"] * 7 + ["built-in"]


def test_a_model_that_ends_the_agent_while_loading_is_given_up(plant, monkeypatch, subscriber):
    monkeypatch.setattr(updater, "_check", lambda *_: None)
    order = plant.send()
    for is_clean in (False, True, False, False, False):
        subscriber.messages.clear()
        with plant.running() as device:
            plant.expect(order, "checking")
            if is_clean:
                device.deployment.note_clean_stop()
    with plant.running():
        assert "3 times" in plant.expect(order, "refused")["reason"]


def test_a_damaged_stored_bundle_falls_back_to_the_one_before(plant, tmp_path):
    with plant.running():
        plant.expect(plant.send(), "active")
        plant.expect(plant.send(renamed_bundle("newer"), number=11), "active")
    for path in (tmp_path / "line3/models").iterdir():
        if Model.load(path).card.name == "newer":
            path.write_bytes(b"damaged")
    with plant.running() as device:
        assert device.model_name == "new"


def test_an_action_from_a_later_release_is_refused_and_mutes_nothing(plant, subscriber):
    with plant.running() as device:
        session = device.deployment.reporter.session
        order = {"action": "reboot", "number": 1, "devices": ["line3"], "session": session}
        body = json.dumps(order).encode()
        signed = plant.key.sign(SIGNING_CONTEXT + body) + body
        subscriber.client.publish("gearwatch-orders/device/line3/command", signed, 1)
        assert "does not understand" in plant.expect(order_id(signed), "refused")["reason"]
        assert device.commands.mock_calls == []


@pytest.mark.parametrize("by_itself", [False, True])
def test_a_model_that_was_rolled_back_does_not_return_for_a_new_asset(
    plant, subscriber, tmp_path, monkeypatch, by_itself
):
    if by_itself:
        monkeypatch.setattr(deployment, "_MOST_OF_REAL_TIME", 0)
    with plant.running() as device:
        plant.expect(plant.send(), "rolled_back" if by_itself else "active")
        if not by_itself:
            session = device.deployment.reporter.session
            order = Order(action="rollback", number=11, devices=["line3"], session=session)
            subscriber.client.publish(order.topic, sign(order, plant.key), 1)
            subscriber.expect("/step", step="done")
    ledger = tmp_path / "line3/updates.json"
    ledger.write_text(ledger.read_text().replace("pump", "its-old-name"))
    with plant.running():
        plant.expect(plant.send(number=12), "active")
    steps = [payload["step"] for payload in subscriber.payloads("/step")]
    assert (steps.count("downloading"), steps.count("refused")) == (2, 0)


@pytest.fixture
def line(tmp_path):
    """A hundred assets with no broker."""
    folder, outbox, names = StateFolder(tmp_path), Mock(), [f"pump{n}" for n in range(100)]
    private, public = generate_keys(tmp_path / "plant")
    settings = deployment.UpdateSettings(trusted_keys=[public], probation_s=0, probation_windows=1)
    reporter, link = Reporter("line3", (), outbox), Mock(connections=1)
    models = deployment.Deployment(
        dict.fromkeys(names), settings, Accelerators({}), folder, reporter
    )
    orders = updater.Updater(
        "line3", settings, models, link, dict.fromkeys(names), Mock(config_ids={})
    )
    parts = {"folder": folder, "outbox": outbox, "link": link, "models": models, "orders": orders}
    yield SimpleNamespace(key=load_private_key(private), names=names, **parts)
    folder.close()


def test_trials_that_end_together_cost_one_write_and_a_rollback_stays_in_view(line):
    served = ServedModel(Model(parse_bundle(NEW, "new")), Accelerators({}))
    line.models.install(served, line.names, "order", shadow=False)
    line.folder.save, (prediction,) = Mock(), served.predict([window()])
    for name in line.names:
        line.models.apply(name)
        outcome = Outcome(served, None if name == "pump0" else prediction, "it fails")
        line.models.note_outcome(name, window(), outcome)
    line.orders.work()
    *steps, summary = (call.args[0] for call in line.outbox.send.call_args_list)
    assert [(s.step, len(s.assets)) for s in steps] == [("rolled_back", 1), ("confirmed", 99)]
    assert (line.folder.save.call_count, summary.orders["order"].step) == (1, "rolled_back")


def test_many_downloads_take_turns_within_a_brokers_limit_on_subscriptions(line, monkeypatch):
    clock, asked = Mock(), set()
    monkeypatch.setattr(updater, "time", clock)
    release = cut_release(bytes(8 * PIECE_BYTES))[0]
    for name in line.names[:10]:
        order = Order(
            action="activate", number=1, devices=["line3"], assets=[name], release=release
        )
        line.orders.receive(Incoming(order.topic, sign(order, line.key), True))
    for now_s in range(0, 8, 2):
        clock.monotonic.return_value = now_s
        line.orders.work()
        (topics,) = line.link.also_subscribe.call_args.args
        assert len(topics) <= 32
        asked |= {topic for topic in topics if "/release-" in topic}
    assert len(asked) == 10 * 8
