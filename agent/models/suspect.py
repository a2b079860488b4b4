"""A fault that the built-in model finds likely, and the lines that speak for it."""

import math

from agent.features.evidence import EvidenceRows
from agent.features.spectrum import Spectrum

# Noise alone stands this far over its floor in about one bin of fifty.
_PLAIN_DB = 6.0
# Two faults of one machine share a few lines by chance, but not most of their weight.
_EXPLAINED_SHARE = 0.6
# Two fits of one line agree to within this many bins, and this share of its rate.
_SAME_BINS, _SAME_SHARE = 0.45, 0.0012
# A bearing whose number of elements is not known has its usual one about this much more often.
_VARIANT_ODDS = 0.3


class Suspect:
    """One signature on one channel. Orders count per turn of the first shaft."""

    def __init__(
        self, span: EvidenceRows, channel: int, row: int, speed_ratio: float = 1.0
    ) -> None:
        """`speed_ratio` is that of the span's speed to the one that orders are counted in."""
        self.channel, self.signature = channel, span.search.signatures[row]
        self.shaft_hz, self.speed_ratio = span.speed.shaft_hz, speed_ratio
        self._order_hz = self.shaft_hz / speed_ratio
        self.rivals: list[tuple[Suspect, float]] = []
        """Other parts that could make the same lines, each with its odds against this one."""
        self._span, self._row = span, row
        self._bin_order = 1 / (span.duration_s * self._order_hz)
        if self.signature.strikes:
            assert span.impacts
            self.heights_db: list[float] = span.impacts.heights_db[channel, row].tolist()
            rate_hz = float(span.impacts.rate_hz[channel, row])
            self.lines_hz = [rate_hz * (n + 1) for n in range(len(self.heights_db))]
            self.family = self.weights = [max(0.0, db - _PLAIN_DB) for db in self.heights_db]
            self.band_hz = span.bands_hz[span.impacts.band[channel, row]]
        else:
            self.heights_db = span.tones.heights_db[channel, row].tolist()
            self.lines_hz = span.tones.lines_hz[row].tolist()
            self.family = span.tones.weights[channel, row].tolist()
            """The squared velocity of each of the part's tones."""
            self.weights = (span.tones.weights[channel, row] * span.tones.own[row]).tolist()
            """Of those that this fault lifts."""

    @property
    def main(self) -> int:
        """Which of its lines to cite."""
        return 0 if self.signature.strikes else self.weights.index(max(self.weights))

    @property
    def order(self) -> float:
        return self.lines_hz[self.main] / self._order_hz

    @property
    def height_db(self) -> float:
        """Of the first harmonics of impacts. A tone's height says more about the floor."""
        return sum(self.heights_db[:3]) / 3 if self.signature.strikes else 0.0

    @property
    def closeness(self) -> float:
        """The logarithm of how likely this part is to have its lines just where they are.

        A tooth can strike at only one rate, so a fit says far more for it than for a bearing.
        """
        signature, speed = self.signature, self._span.speed
        if not signature.strikes:
            return 0.0
        miss = self.order / (signature.order * speed.ratios[signature.drive] * self.speed_ratio) - 1
        error = speed.errors[signature.drive] + 0.1 * self._bin_order / self.order
        error = math.hypot(signature.slip / 2, error)
        prior = math.log(_VARIANT_ODDS) * signature.is_variant
        return prior - min(0.5 * (miss / error) ** 2, 4) - math.log(100 * error)

    def strengths(self, spectrum: Spectrum) -> list[float]:
        """Per channel, the power of the fault's own part of the vibration."""
        span, row = self._span, self._row
        if not (self.signature.strikes and span.impacts):
            by_channel: list[float] = (span.tones.weights[:, row] @ span.tones.own[row]).tolist()
            return by_channel
        strengths: list[float] = []
        for channel, band in enumerate(span.impacts.band[:, row].tolist()):
            low, high = (round(hz * spectrum.duration_s) for hz in span.bands_hz[band])
            is_plain = span.impacts.heights_db[channel, row, :2].max() > _PLAIN_DB
            depth = float(span.impacts.depths[channel, row, 0]) * is_plain
            strengths.append(depth**2 * float(spectrum.power[channel, low:high].sum()))
        return strengths

    def has_rate_of(self, other: "Suspect") -> bool:
        is_alike = self.signature.strikes == other.signature.strikes
        return is_alike and abs(self.order - other.order) < self._tolerance(other, other.order)

    def explains(self, other: "Suspect") -> bool:
        """Whether the lines that speak for `other` are mostly this fault's own."""
        own, theirs = self.signature, other.signature
        if (own.fault, own.component) == (theirs.fault, theirs.component):
            return True
        if own.strikes != theirs.strikes:
            # A loose part knocks once a turn, as a tooth on its shaft would.
            return own.fault == "looseness" and (own.order, own.drive) == (
                theirs.order,
                theirs.drive,
            )
        # No two elements strike a spall alike, so it swells at the cage's rate, and that
        # swell may be all that shows of a ball.
        if own.component == theirs.component:
            if {own.fault, theirs.fault} == {"ball", "cage"}:
                return True
            if theirs.fault in ("cage", "ball") and sum(other.weights) < sum(self.weights) / 2:
                return True
        # A shaft may be both out of balance and out of line.
        if not own.strikes and (own.component, own.order) == (theirs.component, theirs.order):
            return False
        lines = zip(other.lines_hz, other.weights, strict=True)
        shared = sum(w for hz, w in lines if w and self._makes(hz / other._order_hz, other))
        return shared > _EXPLAINED_SHARE * sum(other.weights)

    def _tolerance(self, other: "Suspect", order: float) -> float:
        return _SAME_BINS * max(self._bin_order, other._bin_order) + _SAME_SHARE * order

    def _makes(self, order: float, other: "Suspect") -> bool:
        tolerance, signature = self._tolerance(other, order), self.signature
        if not signature.strikes:
            strongest = max(self.family)
            return any(
                abs(order - own_hz / self._order_hz) < 3 * tolerance and weight > 0.05 * strongest
                for own_hz, weight in zip(self.lines_hz, self.family, strict=True)
            )
        # Lines that lie closer than the other's span can part would seem to explain anything.
        if self.order < 4 * other._bin_order:
            return False
        spacing = (
            signature.sideband_order * self._span.speed.ratios[signature.drive] * self.speed_ratio
        )
        sidebands = (0,) if signature.fault in ("broken_tooth", "cage") else (0, -1, 1, -2, 2)
        # A damaged ball swells at the cage's rate, which is no sign of a damaged cage.
        lowest_harmonic = 0 if other.signature.fault == "cage" else 1
        for sideband in sidebands:
            carrier = order - sideband * spacing
            harmonic = max(lowest_harmonic, round(carrier / self.order))
            slack = tolerance + abs(sideband) * spacing * signature.slip * (
                signature.fault == "ball"
            )
            if abs(carrier - harmonic * self.order) < slack:
                return True
        return False
