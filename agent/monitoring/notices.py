"""What could not be checked in a window, and why."""

from collections.abc import Iterator

from agent.features.evidence import fastest_fault_order
from agent.features.window import Window
from agent.messages.findings import Finding, Notice
from agent.settings import AssetSettings

UNKNOWN_SPEED = Notice(kind="speed", summary="the speed is not known, so no fault can be named")

_UNKNOWN_UNIT = Notice(
    kind="unit",
    summary="the unit is not known, so the limits on velocity and acceleration were not checked; "
    "give 'unit' or 'scale'",
)
# The resonances that impacts excite lie at ten or more times the rate of the impacts.
_RATE_OVER_FAULT = 10
# Above this share of the sample rate, a sensor's filter takes a tone away.
_USABLE_SHARE = 0.45


def unchecked(window: Window, asset: AssetSettings) -> Iterator[Notice]:
    if not (window.block.scale or window.block.is_stroke or asset.zone_borders_mm_s):
        yield _UNKNOWN_UNIT
    if window.block.is_stroke or window.rpm is None:
        return
    kinematics, rate_hz = window.layout.kinematics, window.block.sample_rate_hz
    if sum(len(span.search.places) for span in window.features.spans) < len(kinematics.signatures):
        parts = dict.fromkeys(
            s.component
            for s in kinematics.signatures
            if not was_searched(window, s.fault, s.component)
        )
        if parts:
            summary = f"too few turns of {', '.join(parts)} have been seen to check for every fault"
            yield Notice(kind="turns", summary=summary, components=list(parts))
    highest_order = rate_hz * 60 / window.rpm
    beyond = [m.component for m in kinematics.meshes if m.order > _USABLE_SHARE * highest_order]
    if _RATE_OVER_FAULT * fastest_fault_order(kinematics) > highest_order:
        striking = (s for s in kinematics.signatures if s.strikes)
        beyond += [s.component for s in striking if _RATE_OVER_FAULT * s.order > highest_order]
    if beyond:
        names = list(dict.fromkeys(beyond))
        summary = f"a sample rate of {rate_hz:.0f} Hz is too low to check {', '.join(names)}"
        yield Notice(kind="bandwidth", summary=summary, components=names)


def was_searched(window: Window, fault: str, component: str | None) -> bool:
    spans = window.features.spans
    return any(
        (s.fault, s.component) == (fault, component)
        for span in spans
        for s in span.search.signatures
    )


def waits_for_turns(window: Window, item: Notice | Finding) -> bool:
    """Whether it is a fault of a slow part that has not turned often enough to show it again."""
    if not (isinstance(item, Finding) and window.features.evidence):
        return False
    is_declared = any((s.fault, s.component) == item.key for s in window.layout.signatures)
    return is_declared and not was_searched(window, *item.key)
