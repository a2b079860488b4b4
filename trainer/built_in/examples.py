"""Random simulated machines and their evidence, labelled by what the simulator was told to do."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.features.window import Features
from agent.models.heads import portable_inputs
from agent.models.prediction import Suspect
from agent.monitoring.windows import window_length
from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats
from firmware_bridge.simulation.simulator import Condition, Simulator
from firmware_bridge.simulation.structure import log_uniform

_LAYOUTS = ((), (), (), ("parallel",), ("parallel",), ("parallel", "parallel"), ("planetary",))
_FAULT_COUNT_CHANCES = (0.2, 0.5, 0.3)
_MOST_SAMPLES = 60_000
# Sound bearings leave traces too. Impacts fainter than this count as absent: no name, no guess.
_PLAIN_HARMONICS_DB = {"cage": 9.0, "broken_tooth": 13.5}
_USUAL_PLAIN_HARMONICS_DB = 7.5
_PLAIN_FIRST_HARMONICS_DB = 10.5
_PLAIN_DEPTH = 0.17


@dataclass(frozen=True)
class SimulatedWindow:
    rows: Floats
    present: NDArray[np.bool_]
    explained_by: NDArray[np.intp]
    """For a row that only shows another fault's lines, that fault's row; otherwise -1."""
    healthy: bool


def simulate_window(seed: int) -> SimulatedWindow:
    rng = np.random.default_rng(seed)
    kinematics, rpm, rate_hz, length = _draw_machine(rng)
    faults = draw_faults(kinematics, rng.choice(3, p=_FAULT_COUNT_CHANCES), rng)
    severities = {s: rng.uniform(0.1 if s.strikes else 0.3, 1) for s in faults}
    # Impacts from a part that nobody declared must not be pinned on one that was.
    if rng.random() < 0.1:
        severities[_undeclared_part(rng)] = rng.uniform(0.2, 1)
    condition = Condition(rpm, rng.uniform(0, 100), severities, 3.0 * (rng.random() < 0.15))
    simulator = Simulator(kinematics, rpm, rate_hz, int(rng.integers(2**32)))
    samples = simulator.read(length / rate_hz, condition)
    if rng.random() < 0.25:  # a sensor far from the source, or a noisy one
        noise = rng.standard_normal(samples.shape, np.float32)
        samples += noise * np.float32(min(samples.std(), 0.3) * rng.uniform(0, 0.8))
    # Loud all over, or scaled in the wrong unit: neither makes a shaft fault.
    rescaled = not any(s.part == "shaft" for s in faults) and rng.random() < 0.3
    if rescaled:
        samples *= np.float32(log_uniform(rng, 1, 30) / max(1, samples.std() / 0.4))
    stated_rpm = rpm * (1 + rng.uniform(-0.03, 0.03) * (rng.random() < 0.6))
    features = Features.of(samples, rate_hz, kinematics, stated_rpm)
    return _labelled(features, faults, healthy=not severities and not rescaled)


def _labelled(features: Features, faults: list[Signature], healthy: bool) -> SimulatedWindow:
    evidence = features.evidence
    assert evidence is not None
    present = np.array([signature in faults for signature in evidence.signatures])
    for row, heights_db in enumerate(evidence.impact_over_floor_db[0]):
        present[row] &= _is_plain(
            evidence.signatures[row], heights_db, evidence.impact_depth[0, row]
        )
    suspects = [Suspect(features, 0, row) for row in range(len(present))]
    explained_by = np.full(len(present), -1)
    for culprit in np.flatnonzero(present):
        explained = np.array([suspects[culprit].explains(suspect) for suspect in suspects])
        explained_by[explained & ~present] = culprit
    return SimulatedWindow(portable_inputs(evidence, tuple(FAULTS)), present, explained_by, healthy)


def _is_plain(signature: Signature, heights_db: Floats, depth: float) -> bool:
    """Many clear harmonics or, at rates that sound parts hardly swell at, a few deep ones."""
    if heights_db.mean() >= _PLAIN_HARMONICS_DB.get(signature.fault, _USUAL_PLAIN_HARMONICS_DB):
        return True
    is_deep = heights_db[:3].mean() >= _PLAIN_FIRST_HARMONICS_DB and depth >= _PLAIN_DEPTH
    return bool(is_deep and signature.fault not in ("cage", "broken_tooth"))


def _draw_machine(rng: np.random.Generator) -> tuple[Kinematics, float, int, int]:
    ranges = Ranges()
    while True:
        layout = _LAYOUTS[rng.integers(len(_LAYOUTS))]
        # Small ball bearings are by far the commonest on a lone shaft.
        small = replace(ranges, elements=(7, 10)) if not layout and rng.random() < 0.5 else ranges
        kinematics = Kinematics.of(draw_geometry(layout, small, rng))
        rpm = float(log_uniform(rng, *ranges.rpm))
        rate_hz = int(rng.choice(ranges.sample_rates_hz))
        length = window_length(rate_hz, rpm, kinematics)
        fastest_mesh_hz = max((mesh.order for mesh in kinematics.meshes), default=0) * rpm / 60
        if length <= _MOST_SAMPLES and 2.2 * fastest_mesh_hz < 0.45 * rate_hz:
            return kinematics, rpm, rate_hz, length


def _undeclared_part(rng: np.random.Generator) -> Signature:
    order = float(rng.choice([1.0, 2.0, *log_uniform(rng, 0.3, 15, 2)]))
    fault = "broken_tooth" if order in (1, 2) else ("inner_race", "outer_race")[rng.integers(2)]
    return Signature(fault, "undeclared", order, 1.0, 1.0, float(rng.integers(11, 60)))


@dataclass(frozen=True)
class Ranges:
    """What machines are drawn from. The defaults are the training draw."""

    rpm: tuple[float, float] = (500, 3300)
    resonance_hz: tuple[float, float] = (1200, 9000)
    sample_rates_hz: tuple[int, ...] = (
        6400,
        10_000,
        12_000,
        12_800,
        16_000,
        20_480,
        25_600,
        48_000,
    )
    elements: tuple[int, int] = (7, 17)
    pinion_teeth: tuple[int, int] = (17, 36)
    stage_ratio: tuple[float, float] = (1.3, 3.2)


def draw_geometry(stages: tuple[str, ...], ranges: Ranges, rng: np.random.Generator) -> Geometry:
    """`stages` are each `parallel` or `planetary`; every shaft gets one bearing."""
    shafts: list[dict[str, Any]] = [{"shaft": "shaft0"}]
    for number, stage in enumerate(stages):
        pinion = int(rng.integers(*ranges.pinion_teeth, endpoint=True))
        wheel = round(pinion * float(log_uniform(rng, *ranges.stage_ratio)))
        while math.gcd(pinion, wheel) > 1:  # designers pair every tooth with every other
            wheel += 1
        shaft: dict[str, Any] = {"shaft": f"shaft{number + 1}", "from": f"shaft{number}"}
        if stage == "planetary":
            ring, planets = pinion + 2 * wheel, int(rng.integers(3, 5))
            shaft["planetary"] = {"sun": pinion, "planet": wheel, "ring": ring, "planets": planets}
        else:
            shaft["teeth"] = (pinion, wheel)
        shafts.append(shaft)
    for shaft in shafts:
        elements = int(rng.integers(*ranges.elements, endpoint=True))
        element_mm = 50 * math.pi * rng.uniform(0.5, 0.75) / elements
        dimensions = {"elements": elements, "element_mm": element_mm, "pitch_mm": 50}
        shaft["bearings"] = {"bearing": dimensions}
    return Geometry.model_validate({"drivetrain": shafts})


def draw_faults(kinematics: Kinematics, count: int, rng: np.random.Generator) -> list[Signature]:
    """Different kinds of fault, each as likely as any other that the machine can have."""
    possible = [f for f in FAULTS if any(s.fault == f for s in kinematics.signatures)]
    return [
        draw_component(kinematics, str(fault), rng)
        for fault in rng.choice(possible, count, replace=False)
    ]


def draw_component(kinematics: Kinematics, fault: str, rng: np.random.Generator) -> Signature:
    candidates = [signature for signature in kinematics.signatures if signature.fault == fault]
    return candidates[rng.integers(len(candidates))]
