"""The built-in model on simulated gearboxes outside its training draw."""

import argparse
from collections import Counter

import numpy as np

from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import judge_recordings
from agent.settings import AssetSettings
from benchmarks.common import print_table
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.recording import Excerpt, Recording
from firmware_bridge.simulation.simulator import Condition, Simulator
from trainer.built_in.examples import Ranges, draw_component, draw_geometry

# Speeds, resonances, bearing sizes and pinions all lie beyond the training ranges.
OUTSIDE = (
    Ranges((330, 480), (600, 1150), (8000,), (18, 22), (37, 45)),
    Ranges((3400, 4200), (9500, 16_000), (51_200,), (18, 22), (13, 16)),
)
LAYOUTS = {"two-stage": ("parallel", "parallel"), "planetary": ("planetary",)}
WINDOWS = 5
SEVERITY = (0.55, 1.0)
FIRST_SEED = 10**9


def diagnose(model, stages, faults, seed):
    """The planted faults and those that `analyze` names, each as (fault, component)."""
    rng = np.random.default_rng(seed)
    ranges = OUTSIDE[seed % 2]
    geometry = draw_geometry(stages, ranges, rng)
    kinematics, rpm, (rate_hz,) = (
        Kinematics.of(geometry),
        rng.uniform(*ranges.rpm),
        ranges.sample_rates_hz,
    )
    severities = {draw_component(kinematics, f, rng): rng.uniform(*SEVERITY) for f in faults}
    asset = AssetSettings(drivetrain=geometry.drivetrain, rpm=rpm * rng.uniform(0.98, 1.02))
    duration_s = WINDOWS * Monitor(asset, model).window_length(rate_hz) / rate_hz
    simulator = Simulator(kinematics, rpm, rate_hz, seed, resonance_range_hz=ranges.resonance_hz)
    samples = simulator.read(duration_s, Condition(rpm, rng.uniform(0, 100), severities))
    recording = Recording(
        Excerpt(file="simulated"), rate_hz, ("0",), tuple(samples), (1.0,), samples.shape[1]
    )
    findings = judge_recordings(iter([recording]), 1, asset, model, [])[0].verdict.findings
    return {(s.fault, s.component) for s in severities}, {(f.fault, f.component) for f in findings}


def naming(model, machines):
    seeds, columns = iter(range(FIRST_SEED, 2 * FIRST_SEED)), []
    for stages in LAYOUTS.values():
        for count in (1, 2):
            found, extras = Counter(), 0
            for fault in FAULTS:
                others = [other for other in FAULTS if other != fault]
                for number in range(machines):
                    faults = [fault, others[number // 2 % len(others)]][:count]
                    planted, named = diagnose(model, stages, faults, next(seeds))
                    found[fault] += any(hit[0] == fault for hit in planted & named)
                    extras += bool(named - planted)
            total = machines * len(FAULTS)
            healthy = [diagnose(model, stages, [], next(seeds))[1] for _ in range(machines)]
            shares = [found[fault] / machines for fault in FAULTS]
            columns.append(
                [
                    *shares,
                    found.total() / total,
                    extras / total,
                    np.mean([bool(h) for h in healthy]),
                ]
            )
    titles = [*FAULTS, "all", "a wrong finding as well", "healthy machines with a finding"]
    header = [f"{name}, {count}" for name in LAYOUTS for count in ("alone", "two at once")]
    rows = [[t, *(f"{100 * c[n]:.0f}" for c in columns)] for n, t in enumerate(titles)]
    print_table(["% named on the right component", *header], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=64, help="for each cell")
    naming(Model.load(), parser.parse_args().machines)
