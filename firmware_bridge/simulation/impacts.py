"""Trains of impacts from a damaged bearing or tooth."""

import numpy as np
from scipy.signal import lfilter

from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.simulation.habits import Habits
from firmware_bridge.simulation.structure import Signal, Structure, log_uniform
from firmware_bridge.simulation.tones import Tones


class ImpactTrain:
    def __init__(
        self,
        signature: Signature,
        kinematics: Kinematics,
        structure: Structure,
        rng: np.random.Generator,
        habits: Habits,
        rattle: float | None = None,
    ) -> None:
        """`rattle` is the share of the time to the next impact over which each one dies away."""
        self._rng = rng
        self._signature = signature
        self._mesh_order = signature.mesh.order if signature.mesh else 0.0
        self.coupling = structure.coupling(rng, habits.most_modes)
        rolls = signature.part == "bearing"
        # Rolling elements slip, on average and from one impact to the next. Teeth cannot.
        self._order = signature.order * (1 + rolls * np.clip(rng.normal(0, 0.006), -0.02, 0.02))
        self._jitter = float(log_uniform(rng, 0.001, 0.02)) * rolls
        self._scatter = rng.uniform(0.05, 0.7 if rolls else 0.25)
        self._load = _load_cycle(signature, kinematics, rng)
        if signature.fault == "ball" and habits.erratic_balls:
            self._jitter, self._scatter = float(log_uniform(rng, 0.005, 0.2)), rng.uniform(0.4, 1)
            self._load = _erratic_load_cycle(signature, rng)
        self._weaker_race = rng.uniform(0.4, 1) if signature.fault == "ball" else 1.0
        self._exit = rng.uniform(0.02, 0.25), rng.uniform(-1, 1) * (rng.random() < 0.4)
        over_a_spall = float(log_uniform(rng, 0.03, 0.4)) * (rolls and rng.random() < 0.6)
        self._rattle = rattle or over_a_spall
        self._next_turn = rng.uniform(0, 1 / self._order)
        # A stub of a tooth or a broken cage takes the whole load, where a spall is only a dent.
        self._violence = 1.6 if signature.fault in ("broken_tooth", "cage") and not rattle else 1.0
        self._count = 0
        self._rattling = np.zeros(1)

    def force(self, turns: Signal, shaft_hz: float, sample_rate_hz: float) -> Signal:
        """Impulses at the first shaft's angles `turns`, of about unit power."""
        rate_hz = self._order * shaft_hz
        strength = self._violence * np.sqrt(sample_rate_hz / max(rate_hz, 1.0))
        hits = self._hits_until(turns[0], turns[-1])
        heights = strength * np.exp(self._load.at(hits) - np.linalg.norm(self._load.peaks) * 0.7)
        heights *= self._rng.lognormal(0, self._scatter, len(hits))
        heights[self._count % 2 :: 2] *= self._weaker_race
        self._count += len(hits)
        force = np.zeros(len(turns) + 1)
        np.add.at(force, np.searchsorted(turns, hits), heights)
        # An element strikes again as it leaves a wide spall, and so does a tooth's neighbour.
        delay = self._exit[0] / max(self._order, self._mesh_order / 4)
        np.add.at(force, np.searchsorted(turns, hits + delay), heights * self._exit[1])
        # A cage strikes once a turn, and rattles no longer than a ball does.
        pace_hz = rate_hz * (8 if self._signature.fault == "cage" else 1)
        return self._rattled(force[:-1], self._rattle * sample_rate_hz / max(pace_hz, 1.0))

    def _rattled(self, force: Signal, decay_samples: float) -> Signal:
        if decay_samples < 1:
            return force
        kept = np.exp(-2 / decay_samples)
        power, self._rattling = lfilter([1 - kept], [1, -kept], force**2, zi=self._rattling)
        rattling: Signal = np.sqrt(power) * self._rng.standard_normal(len(force))
        return 0.3 * force + 0.95 * rattling

    def _hits_until(self, first_turn: float, last_turn: float) -> Signal:
        period = 1 / self._order
        self._next_turn += max(0.0, np.ceil((first_turn - self._next_turn) / period - 1)) * period
        enough = int(max(0.0, last_turn - self._next_turn) / period * 1.2) + 8
        steps = period * np.abs(self._rng.normal(1, self._jitter, enough))
        hits: Signal = self._next_turn + np.cumsum(steps) - steps
        self._next_turn = float(hits[hits > last_turn][0])
        return hits[hits <= last_turn]


def _load_cycle(signature: Signature, kinematics: Kinematics, rng: np.random.Generator) -> Tones:
    """The logarithm of the load on the damage, as the shaft and the cage turn."""
    depths = np.zeros(6)
    if signature.fault in ("inner_race", "ball"):
        depths[0] = rng.uniform(0.1, 2.2)
    # A fixed outer race feels the shaft's turn only through imbalance or play.
    elif signature.fault == "outer_race" and rng.random() < 0.5:
        depths[0] = rng.uniform(0, 2.2)
    else:
        depths[0] = rng.uniform(0, 0.2)
    depths[1:3] = depths[0] * rng.uniform(0, [1.2, 0.6]) * (rng.random() < 0.5)
    cages = (s for s in kinematics.signatures if s.fault == "cage")
    cage = next((s.order for s in cages if s.component == signature.component), 0.0)
    # No two elements are alike, so their pattern repeats with the cage.
    if signature.fault in ("inner_race", "outer_race"):
        depths[3:] = log_uniform(rng, 0.05, 0.7) * rng.uniform(0.2, 1, 3)
    if signature.fault == "inner_race" and rng.random() < 0.5:
        cage = signature.shaft_order - cage
    return Tones.drawn(np.outer([signature.sideband_order, cage], [1.0, 2, 3]), depths, rng)


def _erratic_load_cycle(signature: Signature, rng: np.random.Generator) -> Tones:
    """A ball is loaded as it passes the housing's load, and as the shaft's own passes it."""
    cage = signature.sideband_order
    orders = np.outer([cage, signature.shaft_order - cage], [1.0, 2, 3])
    depths = rng.uniform([0.6, 0.0], [2.0, 1.2])[:, None] * rng.uniform(
        [0.2, 0, 0], [1, 0.8, 0.8], (2, 3)
    )
    return Tones.drawn(orders, depths, rng)
