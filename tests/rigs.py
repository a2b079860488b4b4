"""A monitor with default limits, fed for minutes at a time from a few seconds of signal."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.samples import Block
from firmware_bridge.tables.table import read_table
from tests.machines import GEARBOX, MOTOR, RATE_HZ, Machine

DATA = Path(__file__).parents[2] / "shared" / "data"


def real(name):
    if not (DATA / name).exists():
        pytest.skip("the public recordings are not here")
    return DATA / name


class Simulated:
    """Seconds of one machine, as (seconds, channels, samples). Each condition is simulated once."""

    rate_hz = RATE_HZ

    def __init__(self, seed=1, channels=1, asset=MOTOR, pool_s=12):
        self.asset, self.rpm = asset, asset["rpm"]
        self._seed, self._channels, self._pool_s = seed, channels, pool_s
        self.seconds = cache(self._seconds)

    def _seconds(self, *faults, **condition):
        machine = Machine(self.asset, self._seed, channels=self._channels)
        samples = machine.samples(self._pool_s, *faults, **condition)
        return np.stack(np.split(samples, self._pool_s, axis=1))

    @property
    def sound(self):
        return self.seconds()

    @property
    def still(self):
        return self.seconds(rpm=0)


class Recorded:
    """The sound part of a real bearing's life, and its rig at rest."""

    rate_hz, rpm = 20_480, 2000

    def __init__(self):
        entry = read_table(real("lives/ims.csv"))[0].entry
        self.asset = {"rpm": self.rpm, "bearing": {"bpfo": 7.092, "bpfi": 8.908, "bsf": 4.197}}
        self.life = np.load(entry.file).reshape(984, 1, -1) * np.float32(entry.scale)
        self.sound, self.still = self.life[1:401], self.life[982:]


class Rig:
    def __init__(self, model, machine=None, scale=1.0, **settings):
        self.machine = machine or Simulated(asset=GEARBOX)
        self.scale, self.position, self.results = scale, 0, []
        self._model, self._settings = model, self.machine.asset | settings
        self.monitor = Monitor(AssetSettings(**self._settings), model)
        self._rng = np.random.default_rng(0)

    def run(self, duration_s, seconds=None, gain=1.0, noise_g=0.0, every_s=1):
        """Returns the states. With `every_s`, each second is a snapshot."""
        seconds, first = self.machine.sound if seconds is None else seconds, len(self.results)
        for _ in range(duration_s // every_s):
            samples = seconds[len(self.results) % len(seconds)] * np.float32(gain)
            if noise_g:
                samples += noise_g * self._rng.standard_normal(samples.shape, np.float32)
            self.feed(samples)
            self.position += (every_s - 1) * self.machine.rate_hz
        return [result.verdict.state for result in self.results[first:]]

    def feed(self, samples):
        block = Block(samples, self.machine.rate_hz, self.position, scale=self.scale)
        self.position = block.end_sample
        self.results += [result._replace(window=None) for result in self.monitor.push(block)]

    def learn(self):
        assert self.run(650, every_s=5)[-1] == "healthy"
        self.run(10)
        return self

    def restart(self, **edits):
        saved, self._settings = json.dumps(self.monitor.to_json()), self._settings | edits
        self.monitor, self.position = Monitor(AssetSettings(**self._settings), self._model), 0
        self.monitor.restore(json.loads(saved))

    @property
    def verdict(self):
        return self.results[-1].verdict

    @property
    def life(self):
        return self.results[-1].life

    @property
    def notices(self):
        return {notice.kind for notice in self.verdict.notices}

    def faults_since(self, first):
        return {f.fault for result in self.results[first:] for f in result.verdict.findings}
