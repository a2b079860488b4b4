"""Choosing between parts that would make the same lines."""

from agent.detectors.contract import Facts
from agent.models.suspect import Suspect

_LEAST_SHARE = 0.08
# A part that no sensor is near is felt this much less, against one beside the strongest sensor.
_FAR_ODDS = 0.25
# This keeps a name from going back and forth between two parts that fit alike.
_STANDING_BONUS = 3.0


def shares_of_rivals(facts: Facts, suspect: Suspect) -> list[tuple[Suspect, float]]:
    """Each part that fits and its share of the confidence. The first is the one to name."""
    if not suspect.rivals:
        return [(suspect, 1.0)]
    strengths = suspect.strengths(facts.window.features.spectrum) if facts.places else []
    best: dict[tuple[str, str], tuple[Suspect, float]] = {}
    for one, odds in [(suspect, 1.0), *suspect.rivals]:
        key = one.signature.fault, one.signature.component
        odds *= _nearness(facts, key[1], strengths)
        if key not in best or odds > best[key][1]:
            best[key] = one, odds
    total, standing = sum(odds for _, odds in best.values()), {f.key for f in facts.standing}
    ranked = sorted(
        best, key=lambda key: -best[key][1] * (_STANDING_BONUS if key in standing else 1)
    )
    first, *others = ((best[key][0], best[key][1] / total) for key in ranked)
    return [first, *(other for other in others if other[1] >= _LEAST_SHARE)]


def _nearness(facts: Facts, component: str, strengths: list[float]) -> float:
    """How strongly the sensors beside a part feel the fault, against the strongest of all."""
    near = [c for c, place in facts.places.items() if place.point.is_near(component)]
    if not (near and max(strengths) > 0):
        return _FAR_ODDS
    return max(0.01, max(strengths[channel] for channel in near) / max(strengths))
