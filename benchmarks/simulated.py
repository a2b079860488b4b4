"""The built-in model on simulated machines outside its training draw."""

import argparse
import math
from collections import Counter

import numpy as np

from agent.features.evidence import turns_needed
from agent.models.model import Model
from agent.monitoring.recordings import judge_recordings
from agent.settings import AssetSettings
from benchmarks.common import print_table
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.recording import Excerpt, Recording
from firmware_bridge.simulation.habits import Habits
from firmware_bridge.simulation.simulator import Condition, Simulator
from trainer.built_in.machines import Ranges, draw_component, draw_geometry

# Speeds, resonances, bearing sizes and pinions all lie beyond the training ranges.
OUTSIDE = (
    Ranges((330, 480), (600, 1150), (8000,), (18, 22), (37, 45)),
    Ranges((3400, 4200), (9500, 16_000), (51_200,), (18, 22), (13, 16)),
)
LAYOUTS = {
    "two-stage": ("parallel", "parallel"),
    "planetary": ("planetary",),
    "belted fan": ("motor", "belt", "vanes"),
}
SHORTEST_S = 6
SLOWEST_SPANS = 3
SEVERITY = (0.55, 1.0)
FIRST_SEED = 10**9


def diagnose(model, stages, faults, seed):
    """The planted faults, each as (fault, component), and the findings of `analyze`."""
    rng = np.random.default_rng(seed)
    ranges = OUTSIDE[seed % 2]
    rpm, (rate_hz,) = rng.uniform(*ranges.rpm), ranges.sample_rates_hz
    geometry = draw_geometry(stages, ranges, rpm, rng)
    kinematics = Kinematics.of(geometry)
    severities = {draw_component(kinematics, f, rng): rng.uniform(*SEVERITY) for f in faults}
    asset = AssetSettings(rpm=rpm * rng.uniform(0.98, 1.02), **dict(geometry))
    seconds = max(SHORTEST_S, math.ceil(SLOWEST_SPANS * turns_needed(kinematics)[-1] * 60 / rpm))
    simulator = Simulator(kinematics, rpm, rate_hz, seed, 1, ranges.resonance_hz, Habits.drawn(rng))
    condition = Condition(rpm, rng.uniform(0, 100), severities)
    samples = np.hstack([simulator.read(1, condition) for _ in range(seconds)])
    recording = Recording(
        Excerpt(file="simulated"), rate_hz, ("0",), tuple(samples), (1.0,), samples.shape[1]
    )
    findings = judge_recordings(iter([recording]), 1, asset, model, [])[0].verdict.findings
    return {(s.fault, s.component) for s in severities}, findings


def column(model, stages, count, machines, seeds):
    example = draw_geometry(stages, OUTSIDE[0], 400, np.random.default_rng(0))
    possible = list(dict.fromkeys(s.fault for s in Kinematics.of(example).signatures))
    found, offered, extras = Counter(), 0, 0
    for fault in possible:
        others = [other for other in possible if other != fault]
        for number in range(machines):
            faults = [fault, others[number // 2 % len(others)]][:count]
            planted, findings = diagnose(model, stages, faults, next(seeds))
            named = {finding.key for finding in findings if finding.component}
            besides = {(o.fault, o.component) for f in findings for o in f.alternatives}
            found[fault] += any(hit[0] == fault for hit in planted & named)
            offered += any(hit[0] == fault for hit in planted & (named | besides))
            extras += bool(named - planted)
    total = machines * len(possible)
    sound = [bool(diagnose(model, stages, [], next(seeds))[1]) for _ in range(2 * machines)]
    shares = [found[fault] / machines if fault in possible else None for fault in FAULTS]
    return [*shares, found.total() / total, offered / total, extras / total, np.mean(sound)]


def naming(model, machines):
    seeds = iter(range(FIRST_SEED, 2 * FIRST_SEED))
    columns = [
        column(model, s, count, machines, seeds) for s in LAYOUTS.values() for count in (1, 2)
    ]
    titles = [
        *FAULTS,
        "all",
        "all, with alternatives",
        "a wrong name as well",
        "sound, with a finding",
    ]
    header = [f"{name}, {count}" for name in LAYOUTS for count in ("alone", "two at once")]
    rows = [
        [title, *("" if c[n] is None else f"{100 * c[n]:.0f}" for c in columns)]
        for n, title in enumerate(titles)
    ]
    print_table(["% named on the right component", *header], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=40, help="for each cell")
    naming(Model.load(), parser.parse_args().machines)
