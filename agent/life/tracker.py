"""One asset's life so far: its health, the onset of damage, and the outlook."""

from dataclasses import dataclass, field
from typing import Any

from agent.features.profile import Layout
from agent.life.estimates import LifeCard, extrapolate
from agent.life.trend import Trend
from agent.messages.asset import Outlook
from agent.messages.findings import EnvelopeEvidence, Finding, SpectrumEvidence
from agent.settings import Limits
from firmware_bridge.machine.faults import UNKNOWN
from firmware_bridge.samples import Floats

# Twice the power, which load alone seldom gives across all bands.
_ONSET_RISE_DB = 3.0
# Less growth than this is within the trend's own noise.
_GROWN_DB = 0.5
# A fault lifts its own band or line by about twice as many decibels as the mean of all bands.
_OWN_RISE_SHARE = 0.5
# These two are a rule of thumb, not a calibration.
_HEALTH_WITH_NAMED_FAULT = 0.8
_HEALTH_IN_ALARM = 0.5


@dataclass
class Onset:
    age_s: float
    rise_db: float
    has_grown: bool = False


@dataclass
class Life:
    trend: Trend = field(default_factory=Trend)
    rise_db: float = 0.0
    """Of all bands over the normal, or of a named fault's own lines if those have come further."""
    lasting_rise_db: float = 0.0
    """The highest that its recent mean has been: a spall that smooths over has not healed."""
    accepted_rise_db: float = 0.0
    """The damage that the present baseline has learned as normal."""
    onset: Onset | None = None

    def measure(self, normal_db: Floats, layout: Layout, standing: list[Finding]) -> None:
        """After a step of the trend. `normal_db` is the departure that is no damage."""
        assert self.trend.now_db is not None and self.trend.recent_db is not None
        self.rise_db, recent_rise_db = (
            self.accepted_rise_db + _rise_db(departures_db - normal_db, layout, standing)
            for departures_db in (self.trend.now_db, self.trend.recent_db)
        )
        self.lasting_rise_db = max(self.lasting_rise_db, recent_rise_db) if self.onset else 0.0

    def note(self, standing: list[Finding]) -> None:
        """Damage begins and ends with a finding, since load alone can raise the trend."""
        if not standing:
            self.onset, self.accepted_rise_db = None, 0.0
        elif self.onset:
            self.onset.has_grown |= self.rise_db >= self.onset.rise_db + _GROWN_DB
        elif _is_named(standing) or self.rise_db >= _ONSET_RISE_DB:
            self.onset = Onset(self.trend.age_s, self.rise_db)

    def accept(self, standing: list[Finding]) -> None:
        """A rise that a person calls normal is no damage, unless a named fault goes with it."""
        self.trend.restart()
        if not _is_named([finding for finding in standing if not finding.is_against_baseline]):
            self.rise_db, self.lasting_rise_db, self.onset = 0.0, 0.0, None
        self.accepted_rise_db = self.rise_db

    def outlook(
        self, history: LifeCard | None, standing: list[Finding], limits: Limits, caveat: str | None
    ) -> Outlook:
        """`caveat` says how the asset is unlike the history, if it is."""
        age_s, onset, limit_db = self.trend.age_s, self.onset, limits.failed_rise_db
        rise_db = max(self.rise_db, self.lasting_rise_db) if onset else self.rise_db
        known: dict[str, Any] = {
            "health": _best_health(standing) * max(0.0, 1 - rise_db / limit_db),
            "running_s": age_s,
            "damaged_for_s": age_s - onset.age_s if onset else None,
        }
        if history:
            remaining_s = history.remaining_s(age_s, self.trend.surge_db)
            return Outlook(remaining_s=remaining_s, basis="history", reason=caveat, **known)
        if onset is None:
            return Outlook(reason="no damage has begun, and the model has no history", **known)
        if not onset.has_grown and rise_db < limit_db:
            return Outlook(reason="the damage has not grown since it was first seen", **known)
        grown_db = max(rise_db, onset.rise_db + _GROWN_DB)
        remaining_s = extrapolate(onset.rise_db, grown_db, limit_db, age_s - onset.age_s)
        return Outlook(remaining_s=remaining_s, basis="trend", **known)


def _rise_db(departures_db: Floats, layout: Layout, standing: list[Finding]) -> float:
    own_db = [0.0]
    for finding in standing:
        if finding.channel >= len(departures_db):  # it was found with another sensor
            continue
        if isinstance(finding.evidence, EnvelopeEvidence):
            floors_db = departures_db[finding.channel, layout.floors]
            own_db.append(layout.band_rise_db(floors_db, finding.evidence.band_hz))
        elif isinstance(finding.evidence, SpectrumEvidence):
            own_db.append(layout.tone_rise_db(departures_db[finding.channel], finding.component))
    return max(*layout.rises_db(departures_db), _OWN_RISE_SHARE * max(own_db))


def _is_named(standing: list[Finding]) -> bool:
    return any(finding.fault != UNKNOWN for finding in standing)


def _best_health(standing: list[Finding]) -> float:
    """Damage that was there from the start shows no rise, but the part is not as new."""
    if any(finding.severity == "alarm" for finding in standing):
        return _HEALTH_IN_ALARM
    return _HEALTH_WITH_NAMED_FAULT if _is_named(standing) else 1.0
