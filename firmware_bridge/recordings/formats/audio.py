"""WAV and FLAC, through libsndfile."""

import re
from pathlib import Path
from typing import IO

import soundfile

from firmware_bridge.recordings.columns import Channel, lazy_columns, numbered
from firmware_bridge.samples import Floats

_IN_G = "acceleration in g"
_STREAMED_WAV_BYTES = 0x7FFF_0000  # recorders that cannot seek declare a length above this


def read(path: Path) -> dict[str, Channel]:
    def frames(start: int, stop: int) -> Floats:
        with _opened(path) as file:
            try:
                file.seek(start)
                piece: Floats = file.read(stop - start, "float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                raise ValueError(f"it is cut off or damaged ({error.error_string})") from error
        if len(piece) < stop - start:
            raise ValueError("it is cut off")
        return piece

    with _opened(path) as file:
        # libsndfile reads a cut-off WAV without complaint, and says so only in its log.
        cut = re.search(r"^data\s*: (\d+) \(should be (\d+)\)", file.extra_info, re.MULTILINE)
        if cut and int(cut[2]) < int(cut[1]) < _STREAMED_WAV_BYTES:
            raise ValueError(f"it is cut off after {cut[2]} of {cut[1]} bytes")
        frames(max(0, file.frames - 1), file.frames)
        unit = "g" if file.comment == _IN_G else ""
        return numbered(lazy_columns((file.frames, file.channels), frames), file.samplerate, unit)


def wav_writer(file: IO[bytes], sample_rate_hz: float, channels: int) -> soundfile.SoundFile:
    """It takes (samples, channels) in g."""
    wav = soundfile.SoundFile(file, "w", round(sample_rate_hz), channels, "FLOAT", format="WAV")
    wav.comment = _IN_G
    return wav


def _opened(path: Path) -> soundfile.SoundFile:
    try:
        return soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is cut off or not audio ({error.error_string})") from error
