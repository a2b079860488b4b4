"""Whatever a plant does, in any order, a sound machine never alarms and a 20 dB rise does."""

import os
import random

import numpy as np
import pytest

from tests.machines import GEARBOX, MOTOR, RPM
from tests.rigs import Rig, Simulated

SEEDS = range(int(os.environ.get("SEQUENCES", "8")))
SPEEDS = (0.6 * RPM, 0.8 * RPM, RPM)
LOADS = {10: 0.8, 50: 1.0, 100: 1.3}
"""Each with a gain of its own, on top of what the simulator does with it."""


class Plant:
    def __init__(self, model, seed):
        self.random = rng = random.Random(seed)
        asset, channels = rng.choice([MOTOR, GEARBOX]), rng.choice([1, 2])
        self.machine = Simulated(seed, channels, asset, pool_s=4)
        self.rig = Rig(model, self.machine)
        self.has_speed_feed, self.has_load_feed = rng.random() < 0.7, rng.random() < 0.5
        self.noise_g, self.gain = rng.choice([0, 0.005, 0.015]), 1.0
        self.rpm, self.load_pct, self.wrong_feed = RPM, 50, ()
        self.story = []

    def run(self, duration_s, rpm=None, every_s=1):
        rpm = self.rpm if rpm is None else rpm
        if self.has_speed_feed:
            self.rig.monitor.report_speed(*self.wrong_feed or [rpm])
        if self.has_load_feed:
            self.rig.monitor.report_load(self.load_pct)
        seconds = self.machine.seconds(rpm=rpm, load_pct=self.load_pct)
        # With no feed to explain it, a step of 8 dB is an alarm by design.
        by_load = LOADS[self.load_pct] ** (1 if self.has_load_feed else 0.3)
        gain = (self.gain * by_load if rpm else 1) * self.rig.scale
        return self.rig.run(duration_s, seconds, gain, self.noise_g * self.rig.scale, every_s)

    def ramp(self, rpm):
        steps = np.linspace(self.rpm, rpm, self.random.choice([1, 4, 10]) + 1)[1:-1]
        for step in steps:
            self.run(self.random.choice([1, 2]), round(step / 89) * 89)
        self.rpm = rpm

    def stop(self):
        self.ramp(0)

    def start_or_change_speed(self):
        self.ramp(self.random.choice(SPEEDS) if self.has_speed_feed else RPM)

    def step_load(self):
        self.load_pct = self.random.choice(list(LOADS))

    def break_or_mend_feed(self):
        self.wrong_feed = self.random.choice([(), (), (0,), (None,), (self.rpm,)])

    def edit_config(self):
        edit = self.random.choice(["rpm", "scale", "limits"])
        if edit == "scale":
            self.rig.scale = self.random.choice([1, 0.5, 1 / 9.81])
        edits = {"rpm": RPM * self.random.choice([0.95, 1, 1.05]), "limits": {"change_db": 3}}
        self.rig.restart(**{edit: edits[edit]} if edit in edits else {})

    def restart(self):
        self.rig.restart()

    def live(self, events):
        starts = [self.start_or_change_speed] * 2
        kinds = [*starts, self.stop, self.step_load, self.break_or_mend_feed]
        for event in self.random.choices([*kinds, self.edit_config, self.restart], k=events):
            event()
            duration_s = self.random.choice([3, 20, 70])
            states = self.run(duration_s)
            facts = self.rpm, self.load_pct, self.wrong_feed, self.rig.scale
            self.story.append((event.__name__, duration_s, *facts, states[-1:]))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sound_machine_never_alarms_and_a_20_db_rise_always_does(built_in, seed):
    plant = Plant(built_in, seed)
    plant.rig.scale = 1
    plant.live(plant.random.choice([0, 3]))
    plant.rpm, plant.wrong_feed = RPM, ()
    plant.run(700, every_s=10)
    plant.live(14)
    assert "alarm" not in {result.verdict.state for result in plant.rig.results}, plant.story
    plant.start_or_change_speed()
    plant.run(15)
    plant.gain = 10
    assert plant.run(100)[-1] == "alarm", plant.story
