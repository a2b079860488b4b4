"""Verdicts and times in a few words, the same in a terminal and on a page."""

from agent.messages.asset import Life, Verdict

_UNITS_S = {"d": 86_400, "h": 3600, "min": 60}


def fault_phrase(verdict: Verdict) -> str:
    component = verdict.findings[0].component if verdict.findings else None
    return f"{verdict.fault or ''}{f' on {component}' if component else ''}"


def why_phrase(verdict: Verdict) -> str:
    summaries = [finding.evidence.summary for finding in verdict.findings]
    summaries += [notice.summary for notice in verdict.notices]
    return verdict.reason or next(iter(summaries), "")


def time_unit(duration_s: float) -> tuple[str, int]:
    """The longest that the duration has two of."""
    return next((pair for pair in _UNITS_S.items() if duration_s >= 2 * pair[1]), ("s", 1))


def duration_phrase(duration_s: float) -> str:
    unit, unit_s = time_unit(duration_s)
    return f"{duration_s / unit_s:.0f} {unit}"


def remaining_phrase(life: Life | None) -> str:
    if life is None or life.remaining_s is None:
        return ""
    left = life.remaining_s
    unit, unit_s = time_unit(left.p10)
    return f"{left.p50 / unit_s:.0f} {unit} ({left.p10 / unit_s:.0f}-{left.p90 / unit_s:.0f})"
