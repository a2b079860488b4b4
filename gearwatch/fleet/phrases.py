"""Verdicts and times in a few words, the same in a terminal and on a page."""

from agent.messages.advice import advice, finding_in_words, range_in_words
from agent.messages.asset import Capture, Event, Fault, Life, Verdict
from agent.messages.findings import Finding


def fault_phrase(verdict: Verdict) -> str:
    """The fault and its component, by the names that the payloads use."""
    component = verdict.findings[0].component if verdict.findings else None
    return f"{verdict.fault or ''}{f' on {component}' if component else ''}"


def what_phrase(verdict: Verdict) -> str:
    """The first finding, in ordinary words."""
    if verdict.findings:
        return finding_in_words(verdict.findings[0])
    return finding_in_words(Finding(fault=verdict.fault)) if verdict.fault else ""


def advice_phrase(verdict: Fault | Event | Capture, life: Life | None = None) -> str:
    """The device's own advice, or else advice that is worked out here from the verdict."""
    own = None if isinstance(verdict, Capture) else verdict.advice
    return own or advice(verdict, life, verdict.time.timestamp()) or what_phrase(verdict)


def why_phrase(verdict: Verdict) -> str:
    summaries = [finding.evidence.summary for finding in verdict.findings]
    summaries += [notice.summary for notice in verdict.notices]
    return verdict.reason or next(iter(summaries), "")


def remaining_phrase(life: Life | None) -> str:
    """The running time left, from its 10th to its 90th percentile."""
    if life is None or life.remaining_s is None:
        return ""
    left = life.remaining_s
    span = "under a minute" if left.p90 < 60 else range_in_words(left.p10, left.p90)
    return f"{span} of running"
