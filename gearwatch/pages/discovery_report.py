"""A map of the clusters, and typical examples of each."""

from pathlib import Path

import numpy as np

from gearwatch.pages.model_report import embedding_map
from gearwatch.pages.plot import PALETTE, Plot, line, new_plot, packed, titled
from gearwatch.pages.rendering import write_report
from trainer.discovery.discover import Discovery
from trainer.examples.clips import Clip

_TYPICAL = 5
_FILES_NAMED = 3


def write_discovery_report(
    path: Path, discovery: Discovery, clips: list[Clip], names: Path
) -> None:
    row_clusters = [number for number, _ in discovery.row_clusters()]
    clusters = [str(number) for number in discovery.clusters]
    write_report(
        path,
        "discovery",
        rows=len(clips),
        names_file=names.name,
        map=embedding_map(discovery.embeddings, clusters, "Windows that are alike lie together."),
        examples=[
            _examples(discovery, clips, n, row_clusters.count(n)) for n in sorted(set(row_clusters))
        ],
    )


def _examples(discovery: Discovery, clips: list[Clip], number: int, rows: int) -> Plot:
    layout, windows = discovery.layout, discovery.typical_windows(number, _TYPICAL)
    recordings = [clips[row].recording for row in discovery.examples.rows[windows]]
    files = list(dict.fromkeys(recording.path.name for recording in recordings))[:_FILES_NAMED]
    if layout.strokes:
        x, y = titled("s", range=[0, layout.strokes.span_s]), titled("of the usual peak")
        peaks = np.array(layout.strokes.usual_peaks)[:, None]
        traces = [
            line(
                PALETTE[n % len(PALETTE)], 1, y=packed(curve), x0=0, dx=1 / recording.sample_rate_hz
            )
            for recording in recordings
            for n, curve in enumerate(recording.read() / peaks)
        ]
    else:
        x, y = titled("Hz"), titled("dB, first channel")
        spectra_db = discovery.examples.vectors[windows, : layout.bands]
        traces = [line(width=1, x=packed(layout.edges_hz[1:]), y=packed(one)) for one in spectra_db]
    return new_plot(f"Cluster {number}", traces, x, y, f"{rows} rows, such as {', '.join(files)}")
