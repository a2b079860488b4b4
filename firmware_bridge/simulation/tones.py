"""Tones locked to the shafts: running speed, gear mesh, and the faults that raise them."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.machine.kinematics import Kinematics, Mesh, Signature
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2
from firmware_bridge.simulation.habits import Habits
from firmware_bridge.simulation.structure import Signal, log_uniform

_PIECE_SAMPLES = 2048
# The most that a sound motor, impeller and belt give.
_NORMAL_MM_S = {"electrical": 2.0, "vane_pass": 4.0, "belt": 2.2}


@dataclass(frozen=True)
class Tones:
    """Sinusoids as (lines,) arrays: order, peak (in g, or as a share), and phase in turns."""

    orders: Signal
    peaks: Signal
    phases: Signal

    @classmethod
    def drawn(cls, orders: Signal, peaks: Signal, rng: np.random.Generator) -> "Tones":
        return cls(orders.ravel(), peaks.ravel(), rng.uniform(0, 1, orders.size))

    def at(self, turns: Signal, highest_order: float = np.inf) -> Signal:
        heard = self.orders < highest_order
        orders, peaks = self.orders[heard], self.peaks[heard].astype(np.float32)
        radians, total = (2 * np.pi * orders).astype(np.float32), np.empty(len(turns))
        # Single precision is several times faster, and exact enough over a short piece.
        for start in range(0, len(turns), _PIECE_SAMPLES):
            piece = turns[start : start + _PIECE_SAMPLES]
            angles = np.multiply.outer(radians, (piece - piece[0]).astype(np.float32))
            first = 2 * np.pi * ((orders * piece[0] + self.phases[heard]) % 1)
            angles += first.astype(np.float32)[:, None]
            total[start : start + _PIECE_SAMPLES] = peaks @ np.sin(angles, out=angles)
        return total


def healthy_tones(
    kinematics: Kinematics,
    shaft_hz: float,
    background_g: float,
    habits: Habits,
    rng: np.random.Generator,
) -> list[Tones]:
    tones = []
    for order in kinematics.shaft_orders.values():
        multiples = np.arange(1.0, 9)
        mm_s = log_uniform(rng, 0.05, 1.6) * log_uniform(rng, 0.1, 1, 8) / multiples**0.8
        mm_s[0] = max(mm_s[0], mm_s[1] * rng.uniform(0.4, 2))
        mm_s[2:] *= log_uniform(rng, 1, 3)
        if rng.random() < 0.25:  # undeclared vanes, or the jaws of a coupling
            mm_s[rng.integers(2, 8)] = log_uniform(rng, 0.5, 5)
        tones.append(
            _from_velocity(order * multiples, mm_s * habits.shaft_tone_gain, shaft_hz, rng)
        )
    for mesh in kinematics.meshes:
        # Resonances can lift the harmonics of a sound mesh above its fundamental.
        harmonics = np.array([1, *log_uniform(rng, 0.15, 3.5, 3)])
        harmonics *= log_uniform(rng, 0.2, 4) / np.linalg.norm(harmonics)
        sideband_share = float(log_uniform(rng, 0.03, 0.5))
        reach = int(rng.integers(1, 5))
        if habits.mesh_gain > 1:  # a loud, sound mesh is a clean one
            harmonics = habits.mesh_gain * np.sort(harmonics)[::-1] * [1, 0.7, 0.5, 0.3]
            sideband_share = min(sideband_share, 0.3) / habits.mesh_gain**0.5
        tones.append(_mesh_family(mesh, background_g * harmonics, sideband_share, reach, rng))
    for signature in kinematics.signatures:
        if most_mm_s := _NORMAL_MM_S.get(signature.fault):
            tones.append(
                _own_family(signature, float(log_uniform(rng, 0.1, most_mm_s)), shaft_hz, rng)
            )
    for order, _ in kinematics.pistons:
        mm_s = log_uniform(rng, 0.3, 6) * log_uniform(rng, 0.2, 1, 4) / np.arange(1, 5)
        tones.append(_from_velocity(order * np.arange(1.0, 5), mm_s, shaft_hz, rng))
    return tones


def fault_tones(
    signature: Signature,
    shaft_hz: float,
    background_g: float,
    variety: float,
    rng: np.random.Generator,
) -> Tones | None:
    """The tones that a fault adds at full severity, if it adds any.

    `variety`, from 0 to 1, picks among the ways in which a fault can show.
    """
    mesh = signature.mesh
    if signature.fault == "gear_wear" and mesh and variety < 0.4:
        # Run-out or uneven wear of one gear modulates the mesh deeply, once a turn.
        harmonics = (
            background_g * log_uniform(rng, 12, 60) * log_uniform(rng, 0.5, 1, 3) / [1, 2, 4]
        )
        gear = list(mesh.gear_orders.values())[rng.integers(2)]
        steps = np.array([0, -1, 1, -2, 2, -3, 3])
        shares = (
            rng.uniform(0.35, 0.9) * rng.uniform(0.7, 1.2, 7) / np.maximum(abs(steps), 1) ** 0.6
        )
        shares[0] = 1
        centres = np.array([[mesh.tone_order(n)] for n in (1, 2, 3)])
        return Tones.drawn(np.abs(centres + steps * gear), np.outer(harmonics, shares), rng)
    if signature.fault == "gear_wear" and mesh:
        # A worn profile departs from the involute: harmonics outgrow the mesh tone, and uneven
        # wear spreads sidebands around each.
        harmonics = background_g * rng.uniform(16, 30) * log_uniform(rng, 0.7, 1.3, 4)
        harmonics[0] *= 0.2
        return _mesh_family(mesh, harmonics, rng.uniform(0.3, 0.55), 1, rng)
    if signature.fault == "broken_tooth" and mesh and variety >= 0.35:
        offsets = np.array([-4, -3, -2, -1, 1, 2, 3, 4]) * signature.order
        orders = np.array([[mesh.tone_order(1)], [mesh.tone_order(2)]]) + offsets
        peaks = background_g * log_uniform(rng, 0.2, 2) * log_uniform(rng, 0.4, 1, orders.shape)
        return Tones.drawn(np.abs(orders), peaks, rng)
    if signature.fault == "imbalance":
        multiples, shares = np.array([1.0, 2.0]), np.array([1, rng.uniform(0, 0.12)])
    elif signature.fault == "misalignment":
        multiples, shares = np.arange(1.0, 5), rng.uniform([0.1, 1, 0.1, 0], [0.6, 1, 0.5, 0.25])
        if variety < 0.3:  # a pure offset gives little but 2x
            shares[[0, 2, 3]] *= variety
    elif signature.fault == "looseness":
        multiples = np.array([1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5])
        shares = rng.uniform(0.3, 0.6, 11) / np.maximum(multiples, 1) ** rng.uniform(0.1, 0.6)
        shares[8:] *= rng.uniform(0.3, 0.9) * (rng.random() < 0.7)
    elif most_mm_s := _NORMAL_MM_S.get(signature.fault):
        return _own_family(signature, rng.uniform(14, 22) * (most_mm_s / 2) ** 0.5, shaft_hz, rng)
    elif signature.strikes:
        return None
    else:
        raise InputError(f"the simulator cannot make the fault '{signature.fault}'")
    return _from_velocity(signature.order * multiples, shares * rng.uniform(14, 24), shaft_hz, rng)


def _own_family(
    signature: Signature, mm_s: float, shaft_hz: float, rng: np.random.Generator
) -> Tones:
    """Of a motor's field, of vanes, or of a belt, which meets two pulleys in each of its turns."""
    shares = np.array([1, *rng.uniform(0, 0.45, 3) / [1, 2, 3]])
    if signature.fault == "belt":
        shares = rng.uniform([0.2, 0.6, 0.1, 0], [1, 1, 0.6, 0.4])
    mm_s /= float(np.linalg.norm(shares))
    return _from_velocity(signature.order * np.arange(1.0, 5), mm_s * shares, shaft_hz, rng)


def _from_velocity(
    orders: Signal, rms_mm_s: Signal, shaft_hz: float, rng: np.random.Generator
) -> Tones:
    peaks_m_s2 = np.sqrt(2) * rms_mm_s / 1000 * 2 * np.pi * orders * shaft_hz
    return Tones.drawn(orders, peaks_m_s2 / STANDARD_GRAVITY_M_S2, rng)


def _mesh_family(
    mesh: Mesh, harmonics_g: Signal, sideband_share: float, reach: int, rng: np.random.Generator
) -> Tones:
    offsets, shares = [0.0], [1.0]
    steps = [step for step in range(-reach, reach + 1) if step]
    for order in mesh.gear_orders.values():
        # Planets passing under the sensor modulate even a perfect stage.
        share = max(sideband_share, 0.3 * (order == mesh.planet_pass_order))
        offsets += [step * order for step in steps]
        shares += [share * rng.uniform(0.3, 1.2) / abs(step) ** 0.5 for step in steps]
    orders = np.array([[mesh.tone_order(n + 1)] for n in range(len(harmonics_g))]) + offsets
    return Tones.drawn(np.abs(orders), harmonics_g[:, None] * shares, rng)
