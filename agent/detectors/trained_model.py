"""The class that a trained model gives a signal that resembles its training data."""

from collections.abc import Iterator
from typing import Literal

from agent.detectors.contract import Facts
from agent.messages.findings import Finding, ShapeEvidence
from agent.models.prediction import SiteClass
from firmware_bridge.machine.faults import HEALTHY, UNKNOWN


def find(facts: Facts) -> Iterator[Finding]:
    site = facts.prediction.familiar_class
    if site and not site.is_confident:
        yield by_shape(
            site, UNKNOWN, site.confidence, "undecided", "lies between the trained classes"
        )
    elif site and site.label != HEALTHY:
        yield by_shape(
            site, site.label, site.confidence, "shape", f"resembles those labelled {site.label}"
        )


def by_shape(
    site: SiteClass,
    fault: str,
    confidence: float,
    kind: Literal["shape", "undecided", "unfamiliar"],
    likeness: str,
) -> Finding:
    """A finding whose evidence is the band, or the moment of a stroke, that departs most."""
    layout, departures_db = site.layout, site.vector[:, : site.layout.bands] - site.usual_bands_db
    channel, band = divmod(int(abs(departures_db).argmax()), layout.bands)
    departure_db = float(departures_db[channel, band])
    share = band_hz = None
    if layout.strokes:
        share = (band + 0.5) / layout.bands
        subject = f"the stroke {likeness}; at {share:.0%} of its length it"
    else:
        band_hz = layout.edges_hz[band : band + 2]
        subject = f"the spectrum {likeness}; {band_hz[0]:.0f}-{band_hz[1]:.0f} Hz"
    evidence = ShapeEvidence(
        kind=kind,
        summary=f"{subject} is {departure_db:+.0f} dB from the usual",
        over_baseline_db=departure_db,
        stroke_share=share,
        band_hz=band_hz,
        frequency_hz=band_hz and sum(band_hz) / 2,
    )
    return Finding(fault=fault, channel=channel, confidence=confidence, evidence=evidence)
