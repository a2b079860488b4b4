"""One simulated machine: its seed fixes its character, and the caller runs and damages it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal import lfilter

from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats
from firmware_bridge.simulation.habits import Habits
from firmware_bridge.simulation.impacts import ImpactTrain
from firmware_bridge.simulation.slip import as_built
from firmware_bridge.simulation.structure import Signal, Structure, log_uniform
from firmware_bridge.simulation.surroundings import Surroundings
from firmware_bridge.simulation.tones import Tones, fault_tones, healthy_tones

_SENSOR_NOISE_G = 0.0004
_RATTLING_SHARE = 0.25
# A rattle is heard against the noise in its resonances, and so falls with that, 20 dB a decade.
_RATTLE_WITH_NOISE = 0.6
_KNOCK_OVER_BACKGROUND = 150.0
# Power of a fault's impacts over the background, from first sign to full severity.
_FIRST_SIGN_DB, _SEVERITY_SPAN_DB = -12.0, 32.0
_DRIFT_HZ = 0.4
_A_RIG = Habits()


@dataclass(frozen=True)
class Condition:
    """How the machine runs for a while. A severity goes from 0 (none) to 1 (about to fail)."""

    rpm: float
    load_pct: float = 50.0
    severities: Mapping[Signature, float] = field(default_factory=dict)
    knocks_per_s: float = 0.0


class Simulator:
    def __init__(
        self,
        kinematics: Kinematics,
        nominal_rpm: float,
        sample_rate_hz: float,
        seed: int,
        channels: int = 1,
        resonance_range_hz: tuple[float, float] = (1200.0, 9000.0),
        habits: Habits = _A_RIG,
    ) -> None:
        rng = self._rng = np.random.default_rng(seed)
        self._habits, self._variety = habits, np.random.default_rng([seed, 1])
        self._nominal_hz = nominal_rpm / 60
        declared, kinematics = kinematics, as_built(kinematics, self._nominal_hz, self._variety)
        self._kinematics = kinematics
        self._built = dict(zip(declared.signatures, kinematics.signatures, strict=True))
        self._rate_hz = sample_rate_hz
        self._background_g = float(log_uniform(rng, 0.03, 0.4)) * habits.quietness
        self._structure = Structure(sample_rate_hz, channels, resonance_range_hz, rng)
        self._noise_coupling = self._structure.coupling(rng) * habits.resonant_share
        self._broadband_share = float(log_uniform(rng, 0.15, 0.8))
        self._tone_pickup = log_uniform(rng, 0.7, 1.3, (channels, 1))
        self._tones = healthy_tones(kinematics, self._nominal_hz, self._background_g, habits, rng)
        self._surroundings = Surroundings(kinematics, sample_rate_hz, rng)
        self._hunting = Tones.drawn(
            log_uniform(rng, 0.1, 1.5, 2), log_uniform(rng, 2e-5, 1e-3, 2), rng
        )
        self._wander = Tones.drawn(
            log_uniform(self._variety, 0.03, 0.15, 1), np.array([habits.wander]), self._variety
        )
        self._ripple_hz = self._surroundings.mains_hz * self._variety.choice([2, 6])
        self._drift_g = np.zeros((channels, 1))
        self._damage: dict[Signature, tuple[ImpactTrain | None, Tones | None]] = {}
        # Sound gears rattle in their backlash once a turn, where a broken tooth strikes sharply.
        self._rattles = [
            (
                ImpactTrain(part, kinematics, self._structure, rng, habits, rng.uniform(0.05, 0.3)),
                rng.uniform(0.1, 0.4) + _RATTLE_WITH_NOISE * np.log10(habits.resonant_share),
            )
            for part in kinematics.signatures
            if part.fault == "broken_tooth"
            and not part.is_variant
            and rng.random() < _RATTLING_SHARE
        ]
        for piston, crank in zip(kinematics.pistons, kinematics.cranks, strict=True):
            valve = Signature("broken_tooth", "", piston.order, crank.order, crank.order)
            self._rattles.append((self._train(valve), rng.uniform(0.4, 1.3)))
        self._turn = 0.0
        self._time_s = 0.0
        self._shaft_hz: float | None = None
        self.turns: Signal = np.zeros(0)
        """The first shaft's angle at each sample of the last read, as a tachometer sees it."""

    def skip(self, duration_s: float) -> None:
        """Let time pass unrecorded; the next read starts at its own speed."""
        self._time_s += duration_s
        self._turn += duration_s * (self._shaft_hz or 0.0)
        self._shaft_hz = None

    def read(self, duration_s: float, condition: Condition) -> Floats:
        """Return (channels, samples) in g, ramping from the last read's speed to this one's."""
        count = round(duration_s * self._rate_hz)
        times_s = self._time_s + np.arange(count) / self._rate_hz
        shaft_hz = self._advance(times_s, condition.rpm / 60)
        sensed = _SENSOR_NOISE_G * self._rng.standard_normal((len(self._tone_pickup), count))
        if shaft_hz.any():
            effort = shaft_hz / self._nominal_hz * (0.85 + 0.003 * condition.load_pct)
            sensed += effort * self._vibration(times_s, float(shaft_hz.max()), condition)
        if self._habits.drift_g:
            kept = np.exp(-2 * np.pi * _DRIFT_HZ / self._rate_hz)
            steps_g = (
                self._habits.drift_g
                * np.sqrt(1 - kept**2)
                * self._rng.standard_normal(sensed.shape)
            )
            drift_g, self._drift_g = lfilter([1], [1, -kept], steps_g, zi=self._drift_g)
            sensed += drift_g
        return sensed.astype(np.float32)

    def _advance(self, times_s: Signal, target_hz: float) -> Signal:
        start_hz = target_hz if self._shaft_hz is None else self._shaft_hz
        shaft_hz = np.linspace(start_hz, target_hz, len(times_s))
        shaft_hz *= 1 + self._hunting.at(times_s) + self._wander.at(times_s)
        self.turns = self._turn + np.cumsum(shaft_hz) / self._rate_hz
        self._turn, self._shaft_hz = float(self.turns[-1]), target_hz
        self._time_s += len(times_s) / self._rate_hz
        return shaft_hz

    def _vibration(self, times_s: Signal, shaft_hz: float, condition: Condition) -> Signal:
        highest_order = 0.45 * self._rate_hz / shaft_hz
        sway = self._background_g * np.exp(
            self._habits.sway * self._surroundings.sway(self.turns, times_s)
        )
        noise = sway * self._rng.standard_normal((2, len(times_s)))
        knocks = self._rng.random(len(times_s)) < condition.knocks_per_s / self._rate_hz
        noise[0, knocks] += _KNOCK_OVER_BACKGROUND * self._background_g
        forces = np.outer(self._noise_coupling, noise[0])
        if self._habits.ripple:
            spikes = (
                np.diff(np.floor(times_s * self._ripple_hz), prepend=times_s[0] * self._ripple_hz)
                > 0
            )
            height = self._habits.ripple * np.sqrt(self._rate_hz / self._ripple_hz)
            forces[-1] += spikes * (height * self._background_g)
        direct = self._broadband_share * noise[1]
        direct += self._background_g * self._surroundings.hum(times_s)
        for family in self._tones:
            # Tones follow the load more closely than noise does.
            direct += (0.8 + 0.004 * condition.load_pct) * family.at(self.turns, highest_order)
        trains = list(self._rattles)
        for signature, severity in condition.severities.items():
            if severity <= 0:
                continue
            impacts, tones = self._damage_of(signature)
            if impacts:
                trains.append((impacts, severity))
            if tones:
                direct += severity * tones.at(self.turns, highest_order)
        for impacts, severity in trains:
            force = impacts.force(self.turns, shaft_hz, self._rate_hz)
            forces += np.outer(impacts.coupling, self._impact_g(severity) * force)
        sensed: Signal = self._structure.ring(forces) + self._tone_pickup * direct
        return sensed

    def _impact_g(self, severity: float) -> float:
        fade_in = min(1.0, max(0.0, severity / 0.1))
        over_background_db = _FIRST_SIGN_DB + severity * _SEVERITY_SPAN_DB
        return float(self._background_g * fade_in * 10 ** (over_background_db / 20))

    def _damage_of(self, signature: Signature) -> tuple[ImpactTrain | None, Tones | None]:
        if signature not in self._damage:
            built, variety = self._built.get(signature, signature), self._variety.random()
            impacts = self._train(built) if built.strikes else None
            if built.fault == "looseness" and variety < 0.4:  # the loose part knocks once a turn
                impacts = self._train(replace(built, fault="broken_tooth"))
            tones = fault_tones(built, self._nominal_hz, self._background_g, variety, self._rng)
            self._damage[signature] = impacts, tones
        return self._damage[signature]

    def _train(self, signature: Signature) -> ImpactTrain:
        return ImpactTrain(signature, self._kinematics, self._structure, self._rng, self._habits)
