"""Drawing machines and their faults at random."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.simulation.structure import log_uniform

_SERIES = ("60", "62", "63", "63", "73", "NU2", "NU3", "222", "302")


@dataclass(frozen=True)
class Ranges:
    """What machines are drawn from. The defaults are the training draw."""

    rpm: tuple[float, float] = (500, 3300)
    resonance_hz: tuple[float, float] = (1200, 9000)
    sample_rates_hz: tuple[int, ...] = (3200, 6400, 6400, 10_000, 12_000, 12_800, 16_000, 25_600)
    elements: tuple[int, int] = (7, 17)
    pinion_teeth: tuple[int, int] = (17, 36)
    stage_ratio: tuple[float, float] = (1.3, 3.2)
    numbered_share: float = 0.0
    """Of bearings that are known only by their number."""


def draw_geometry(
    stages: tuple[str, ...], ranges: Ranges, rpm: float, rng: np.random.Generator
) -> Geometry:
    """Every shaft gets one bearing.

    `parallel`, `planetary`, `belt`, `ratio` and `coupling` each add a shaft. `motor`, `vanes` and
    `pistons` say what the latest one carries.
    """
    shafts: list[dict[str, Any]] = [{"shaft": "shaft0"}]
    line_hz = None
    for stage in stages:
        if stage == "motor":
            poles = shafts[-1]["poles"] = 2 * max(1, round(3000 / rpm))
            # The mains that would drive it at this speed. Half are fed by an inverter instead.
            on_mains_hz = poles * rpm / 120 * rng.uniform(1.004, 1.045)
            line_hz = on_mains_hz if rng.random() < 0.6 else None
        elif stage in ("vanes", "pistons"):
            shafts[-1][stage] = int(rng.integers(2, 13) if stage == "vanes" else rng.integers(1, 6))
        else:
            driven = {"shaft": f"shaft{len(shafts)}", "from": shafts[-1]["shaft"]}
            shafts.append(driven | _draw_stage(stage, ranges, rng))
    for shaft in shafts:
        shaft["bearings"] = {"bearing": _draw_bearing(ranges, rng)}
    return Geometry.model_validate({"drivetrain": shafts, "line_hz": line_hz})


def _draw_stage(stage: str, ranges: Ranges, rng: np.random.Generator) -> dict[str, Any]:
    ratio = float(log_uniform(rng, *ranges.stage_ratio))
    if stage in ("ratio", "coupling"):
        return {"ratio": 1 / ratio if stage == "ratio" else 1}
    if stage == "belt":
        driven_mm = 100 * ratio ** rng.choice([1, 1, -0.5])
        length_mm = (100 + driven_mm) * rng.uniform(3.2, 5.5)
        return {"belt": {"driving_mm": 100, "driven_mm": driven_mm, "length_mm": length_mm}}
    pinion = int(rng.integers(*ranges.pinion_teeth, endpoint=True))
    wheel = round(pinion * ratio)
    while math.gcd(pinion, wheel) > 1:  # designers pair every tooth with every other
        wheel += 1
    if stage == "parallel":
        return {"teeth": (pinion, wheel)}
    # Planets can be spaced evenly only if they divide the teeth of sun and ring together.
    planets = next((n for n in (4, 3, 5) if 2 * (pinion + wheel) % n == 0), 3)
    bearing = _draw_bearing(ranges, rng) if rng.random() < 0.4 else None
    teeth = {"sun": pinion, "planet": wheel, "ring": pinion + 2 * wheel}
    return {"planetary": teeth | {"planets": planets, "bearing": bearing}}


def _draw_bearing(ranges: Ranges, rng: np.random.Generator) -> str | dict[str, float]:
    if rng.random() < ranges.numbered_share:
        return f"{rng.choice(_SERIES)}{rng.integers(4, 21):02}"
    elements = int(rng.integers(*ranges.elements, endpoint=True))
    element_mm = 50 * math.pi * rng.uniform(0.5, 0.75) / elements
    return {"elements": elements, "element_mm": element_mm, "pitch_mm": 50}


def draw_faults(kinematics: Kinematics, count: int, rng: np.random.Generator) -> list[Signature]:
    """Different kinds of fault, each as likely as any other that the machine can have."""
    possible = [f for f in FAULTS if any(s.fault == f for s in kinematics.signatures)]
    return [
        draw_component(kinematics, str(fault), rng)
        for fault in rng.choice(possible, count, replace=False)
    ]


def draw_component(kinematics: Kinematics, fault: str, rng: np.random.Generator) -> Signature:
    candidates = [signature for signature in kinematics.signatures if signature.fault == fault]
    weights = np.array([0.3 if signature.is_variant else 1 for signature in candidates])
    return candidates[rng.choice(len(candidates), p=weights / weights.sum())]
