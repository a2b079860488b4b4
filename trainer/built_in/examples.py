"""Random simulated machines and their evidence, labelled by what the simulator was told to do."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.features.evidence import EvidenceRows, turns_needed
from agent.features.following import Follower
from agent.features.impact_lines import SIDEBAND_LINE
from agent.features.sound import Sound
from agent.models.heads import portable_inputs
from agent.models.suspect import Suspect
from agent.monitoring.windows import window_length
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Block, Floats
from firmware_bridge.simulation.habits import Habits
from firmware_bridge.simulation.simulator import Condition, Simulator
from firmware_bridge.simulation.structure import log_uniform
from trainer.built_in.machines import Ranges, draw_faults, draw_geometry

_LAYOUTS = (
    *[()] * 7,
    *[("parallel",)] * 4,
    ("parallel", "parallel"),
    ("planetary",),
    ("planetary",),
    ("motor", "vanes"),
    ("motor", "belt", "vanes"),
    ("belt",),
    ("motor", "coupling"),
    ("pistons",),
    ("motor", "ratio", "pistons"),
)
_FAULT_COUNT_CHANCES = (0.2, 0.55, 0.25)
_WINDOW_COUNTS = (1, 1, 1, 2, 3, 5, 8, 12)
_MOST_SAMPLES = 160_000
# Sound bearings leave traces too. Impacts fainter than this count as absent: no name, no guess.
_PLAIN_HARMONICS_DB = {"cage": 9.0, "broken_tooth": 12.0}
_USUAL_PLAIN_HARMONICS_DB = 7.5
_PLAIN_FIRST_HARMONICS_DB = 10.5
_PLAIN_DEPTH = 0.17
_PLAIN_CAGE_SWELL_DB = 10.0
# Sound gears rattle at a tooth's rate, so its strikes must be this deep in their high harmonics.
_PLAIN_TOOTH_DEPTH = 0.16
# A louder sound mesh or a drifting sensor may bury a fault's tones.
_PLAIN_TONE_DB, _PLAIN_SHARE_OF_MESH = 9.0, 0.2
_SAME_RATE = 0.012
# Most rows show nothing at all, and a few of those teach as much as all.
_FAINT_DB, _FAINT_WEIGHT = 7.0, 0.15
# Beside plain impacts, a second name costs little. So what else strikes there must not teach the
# network to doubt the same lines on a machine that has nothing else.
_BESIDE_IMPACTS_WEIGHT = 0.25
# Only their size tells these from a sound machine's, so no example may have them loud and sound.
_LOUD_MM_S = {"vane_pass": 6.0, "electrical": 5.0}


class Run(NamedTuple):
    """A few windows of one machine."""

    kinematics: Kinematics
    stated_rpm: float
    sample_rate_hz: int
    windows: list[Floats]
    faults: list[Signature]
    is_sound: bool


@dataclass(frozen=True)
class SimulatedWindow:
    rows: Floats
    present: NDArray[np.bool_]
    explained_by: NDArray[np.intp]
    """For a row that only shows another fault's lines, that fault's row; otherwise -1."""
    weights: NDArray[np.float64]
    """How often each row is worth showing to the network."""
    healthy: bool


def simulate_windows(seed: int) -> list[SimulatedWindow]:
    return labelled(simulate_run(seed))


def simulate_run(seed: int) -> Run:
    rng = np.random.default_rng(seed)
    kinematics, rpm, rate_hz, length, count = _draw_machine(rng)
    faults = draw_faults(kinematics, rng.choice(3, p=_FAULT_COUNT_CHANCES), rng)
    # Beside a quiet machine's noise, impacts can stand far higher than they do on a rig.
    most = 1.6 if rng.random() < 0.2 else 1
    severities = {s: rng.uniform(0.1, most) if s.strikes else rng.uniform(0.3, 1) for s in faults}
    # Impacts from a part that nobody declared must not be pinned on one that was.
    if rng.random() < 0.1:
        severities[_undeclared_part(kinematics, rng)] = rng.uniform(0.2, most)
    condition = Condition(rpm, rng.uniform(0, 100), severities, 3.0 * (rng.random() < 0.15))
    habits = Habits.drawn(rng)
    simulator = Simulator(kinematics, rpm, rate_hz, int(rng.integers(2**32)), habits=habits)
    samples = np.hstack([simulator.read(length / rate_hz, condition) for _ in range(count)])
    if rng.random() < 0.25:  # a sensor far from the source, or a noisy one
        noise = rng.standard_normal(samples.shape, np.float32)
        samples += noise * np.float32(min(float(samples.std()), 0.3) * rng.uniform(0, 0.8))
    # Loud all over, or scaled in the wrong unit: neither makes a shaft fault.
    rescaled = not any(s.part == "shaft" for s in faults) and rng.random() < 0.25
    if rescaled := rescaled and habits.quietness == 1 and habits.resonant_share == 1:
        samples *= np.float32(log_uniform(rng, 1, 30) / max(1, float(samples.std()) / 0.4))
    stated_rpm = rpm * (1 + rng.uniform(-0.03, 0.03) * (rng.random() < 0.6))
    windows, is_sound = np.split(samples, count, axis=1), not severities and not rescaled
    return Run(kinematics, stated_rpm, rate_hz, windows, list(severities), is_sound)


def labelled(run: Run) -> list[SimulatedWindow]:
    """A few of its windows, as the agent would see them."""
    follower, seen, count = Follower(run.kinematics), [], len(run.windows)
    for number, samples in enumerate(run.windows):
        block = Block(samples, run.sample_rate_hz, number * samples.shape[1])
        sound = Sound.of(follower.signal(block, run.stated_rpm))
        spans = follower.features(block, sound, run.stated_rpm).evidence
        if spans and number in (0, 1, count // 2, count - 1):
            seen.append(_labelled(spans, run))
    return seen


def _labelled(spans: tuple[EvidenceRows, ...], run: Run) -> SimulatedWindow:
    places = [(span, row) for span in spans for row in range(len(span.search.signatures))]
    suspects = [Suspect(span, 0, row) for span, row in places]
    plain = np.array([_is_plain(one, *place) for one, place in zip(suspects, places, strict=True)])
    present = plain & [suspect.signature in run.faults for suspect in suspects]
    # A row cannot tell its part from another that strikes at the same rate, so it is left out.
    rates = np.array([s.order for s in run.faults if s.strikes or s.fault == "looseness"])
    is_open = plain & [
        one.signature.strikes and bool((abs(one.order / rates - 1) < _SAME_RATE).any())
        for one in suspects
    ]
    cages = {s.component for s in run.faults if s.fault == "cage"}
    is_open |= [s.signature.fault == "ball" and s.signature.component in cages for s in suspects]
    explained_by = np.full(len(present), -1)
    for culprit in np.flatnonzero(present):
        explained = np.array([suspects[culprit].explains(suspect) for suspect in suspects])
        explained_by[explained & ~present] = culprit
        is_open |= explained & [suspects[culprit].has_rate_of(suspect) for suspect in suspects]
    is_open |= (explained_by < 0) & [
        sum(one.weights) > _LOUD_MM_S.get(one.signature.fault, math.inf) ** 2 for one in suspects
    ]
    rows = np.concatenate([portable_inputs(span, tuple(FAULTS)) for span in spans])
    is_faint = np.array([max(one.heights_db[:3]) < _FAINT_DB for one in suspects]) & ~present
    weights = np.where(is_faint, _FAINT_WEIGHT, 1) * (present | ~is_open)
    strikes = np.array([one.signature.strikes for one in suspects])
    if (present & strikes).any():
        weights[strikes & ~present & (explained_by < 0)] *= _BESIDE_IMPACTS_WEIGHT
    return SimulatedWindow(rows, present, explained_by, weights, run.is_sound)


def _is_plain(suspect: Suspect, span: EvidenceRows, row: int) -> bool:
    """Many clear harmonics or, at rates that sound parts hardly swell at, a few deep ones."""
    fault, heights_db = suspect.signature.fault, np.array(suspect.heights_db)
    if not (suspect.signature.strikes and span.impacts):
        mesh, *_ = family = suspect.family
        sidebands, harmonics = sum(family[4:]), sum(family[1:4])
        is_buried = sidebands < _PLAIN_SHARE_OF_MESH * mesh and harmonics < mesh
        return bool(
            heights_db[suspect.main] >= _PLAIN_TONE_DB and not (fault == "gear_wear" and is_buried)
        )
    if fault == "broken_tooth" and span.impacts.depths[0, row, 2:].mean() < _PLAIN_TOOTH_DEPTH:
        return False
    if heights_db.mean() >= _PLAIN_HARMONICS_DB.get(fault, _USUAL_PLAIN_HARMONICS_DB):
        return True
    if fault == "ball" and 10 * span.rows[0, row, SIDEBAND_LINE] >= _PLAIN_CAGE_SWELL_DB:
        return True
    is_deep = span.impacts.depths[0, row, 0] >= _PLAIN_DEPTH and fault not in (
        "cage",
        "broken_tooth",
    )
    return bool(is_deep and heights_db[:3].mean() >= _PLAIN_FIRST_HARMONICS_DB)


def _draw_machine(rng: np.random.Generator) -> tuple[Kinematics, float, int, int, int]:
    """With its speed and sample rate, and the length and the number of its windows."""
    layout, ranges = _LAYOUTS[rng.integers(len(_LAYOUTS))], Ranges(numbered_share=0.1)
    # Small ball bearings are by far the commonest, and their rates lie near the shaft's multiples.
    ranges = replace(ranges, elements=(7, 10)) if rng.random() < 0.5 else ranges
    while True:
        rpm = float(log_uniform(rng, *ranges.rpm))
        kinematics = Kinematics.of(draw_geometry(layout, ranges, rpm, rng))
        rate_hz = int(rng.choice(ranges.sample_rates_hz))
        length = window_length(rate_hz, rpm, kinematics)
        least = math.ceil(1.06 * turns_needed(kinematics)[-1] / (rpm / 60 * length / rate_hz))
        count = max(least, min(int(rng.choice(_WINDOW_COUNTS)), _MOST_SAMPLES // length))
        fastest_mesh_hz = max((mesh.order for mesh in kinematics.meshes), default=0) * rpm / 60
        if count * length <= _MOST_SAMPLES and 2.2 * fastest_mesh_hz < 0.45 * rate_hz:
            return kinematics, rpm, rate_hz, length, count


def _undeclared_part(kinematics: Kinematics, rng: np.random.Generator) -> Signature:
    whole = [2.0, 3.0, 4.0] if kinematics.meshes else [1.0, 1.0, 2.0]
    order = float(rng.choice([rng.choice(whole), *log_uniform(rng, 0.3, 15, 2)]))
    fault = "broken_tooth" if order % 1 == 0 else ("inner_race", "outer_race")[rng.integers(2)]
    return Signature(fault, "undeclared", order, 1.0, 1.0)
