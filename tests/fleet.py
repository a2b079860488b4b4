"""Devices with the real update code and no sensor, and bundles to push to them."""

import threading
from functools import cache
from unittest.mock import Mock

from agent.delivery.connection import Identity
from agent.delivery.link import BrokerLink
from agent.delivery.outbox import Outbox
from agent.delivery.settings import MqttSettings
from agent.features.window import Features
from agent.live.batches import predict
from agent.live.config import AgentConfig
from agent.live.configurator import Configurator
from agent.messages.orders import order_topics
from agent.models.bundle import read_bundle
from agent.runtimes.selection import Accelerators
from agent.state_folder import StateFolder
from agent.updates.deployment import Deployment, UpdateSettings
from agent.updates.reporter import Reporter
from agent.updates.updater import Commanded, Updater
from export.bundle_writer import pack_bundle
from tests.machines import RATE_HZ, RPM, Machine, simulated
from tests.processes import PATIENCE_S


@cache
def window():
    machine = Machine()
    return Features.of(machine.samples(1), RATE_HZ, machine.kinematics, RPM)


def renamed_bundle(name, padding=""):
    bundle = read_bundle(None)
    card = bundle.card.model_copy(update={"name": name, "provenance": {"padding": padding}})
    return pack_bundle(card, bundle.networks)


class Assets:
    """Stands in for the running assets: it takes any config, and remembers the last."""

    def __init__(self):
        self.configs = {}
        self.failures = {}

    def check(self, name, config):
        pass

    def arrange(self, configs):
        self.configs, self.failures = configs, {}

    def failure(self, name):
        return self.failures.get(name)


class Device:
    def __init__(self, name, url, folder, keys, keepalive_s=15, **updates):
        settings = UpdateSettings(trusted_keys=keys, **updates)
        self.folder = StateFolder(folder / name)
        outbox = Outbox()
        reporter = Reporter(name, settings.groups, outbox)
        self.deployment = Deployment(
            {"pump": None}, settings, Accelerators({}), self.folder, reporter
        )
        identity = Identity(name, subscriptions=tuple(order_topics(name, settings.groups)))
        mqtt = MqttSettings(url=url, keepalive_s=keepalive_s)
        self.link = BrokerLink(
            mqtt, identity, outbox, lambda message: self.updater.receive(message)
        )
        self.commands = Mock(Commanded)
        self.assets = Assets()
        config = AgentConfig(device=name, updates=settings, assets={"pump": simulated()})
        self.configurator = Configurator(config, None, self.folder, reporter, self.assets)
        self.updater = Updater(
            name, settings, self.deployment, self.link, {"pump": self.commands}, self.configurator
        )
        self.link.start()

    @property
    def model_name(self):
        return self.deployment.slots["pump"].active.model.card.name

    def work(self):
        self.configurator.review()
        self.updater.work()
        self.link.flush()

    def close(self):
        self.link.close(0.3)
        self.folder.close()


class Running:
    """Works the devices on one thread, as each agent's main loop would."""

    def __init__(self, *devices, judging=True):
        self.devices = devices
        self.outcomes = []
        self._judging = judging
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def _run(self):
        while not self._stop.wait(0.02):
            for device in self.devices:
                if self._judging:
                    self.outcomes += predict(device.deployment, [("pump", window())])
                device.work()

    def __enter__(self):
        self._thread.start()
        for device in self.devices:
            assert device.link.ready.wait(PATIENCE_S)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        for device in self.devices:
            device.close()
