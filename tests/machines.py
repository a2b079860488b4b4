"""Simulated signals and tables for tests."""

import csv

import numpy as np

from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block
from firmware_bridge.simulation.simulator import Condition, Simulator

RATE_HZ = 12_800
RPM = 1780
MOTOR = {"rpm": RPM, "bearing": "6205"}
GEARBOX = {
    "rpm": RPM,
    "drivetrain": [
        {"shaft": "input", "bearings": {"drive_end": "6205"}},
        {"shaft": "output", "from": "input", "teeth": "31:70", "bearings": {"load": "6203"}},
    ],
}
QUICK_TRAINING = {
    "augmentation": {"examples": 400},
    "teacher": {"epochs": 12, "warm_up_epochs": 2},
    "student": {"epochs": 40},
}


class Machine:
    """Gives consecutive blocks."""

    def __init__(self, asset=MOTOR, seed=1, rate_hz=RATE_HZ, channels=1):
        self.asset = AssetSettings.model_validate(asset)
        self.kinematics = Kinematics.of(self.asset)
        self.simulator = Simulator(self.kinematics, self.asset.rpm, rate_hz, seed, channels)
        self.rate_hz = rate_hz
        self.position = 0

    def samples(self, seconds, *faults, severity=0.7, rpm=None, **condition):
        parts = [(fault,) if isinstance(fault, str) else fault for fault in faults]
        severities = {self.kinematics.find(*part): severity for part in parts}
        rpm = self.asset.rpm if rpm is None else rpm
        self.simulator.skip(0)
        return self.simulator.read(seconds, Condition(rpm, severities=severities, **condition))

    def block(self, seconds, *faults, gain=1.0, **options):
        return self.as_block(self.samples(seconds, *faults, **options) * np.float32(gain))

    def as_block(self, samples):
        block = Block(samples, self.rate_hz, self.position)
        self.position = block.end_sample
        return block


def simulated(pace=10, **source):
    """An asset for an agent's config: the machine that `Machine()` is, and quick to learn."""
    source = {"type": "simulated", "seed": 1, "pace": pace, **source}
    return MOTOR | {"source": source, "delays": {"learning_s": 0, "learning_windows": 5}}


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_data_set(folder, machine, name, seconds):
    rows = []
    for label, faults in (
        ("healthy", ()),
        ("inner_race_a", ("inner_race",)),
        ("pitted", ("outer_race",)),
    ):
        np.save(folder / f"{name}_{label}.npy", machine.samples(seconds, *faults).T)
        rows.append(
            {
                "file": f"{name}_{label}.npy",
                "label": label,
                "sample_rate_hz": machine.rate_hz,
                **MOTOR,
            }
        )
    return write_table(folder / f"{name}.csv", rows)


def tone(frequency_hz, peak=1.0, rate_hz=RATE_HZ, seconds=1.0):
    times_s = np.arange(round(seconds * rate_hz)) / rate_hz
    return (peak * np.sin(2 * np.pi * frequency_hz * times_s))[None].astype(np.float32)


def noise(seed=0, rms=1.0, shape=(1, RATE_HZ)):
    return (rms * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)
