"""A program that turns one audio device into wire frames on its standard output.

It is a process of its own because PortAudio lists devices only once per process, and can hang when
one is unplugged. The agent simply starts it again.
"""

import re
import secrets
import sys

import numpy as np

from firmware_bridge.errors import GearwatchError, InputError, SourceError
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2
from firmware_bridge.sources.audio import AudioSource
from firmware_bridge.wire.frames import MAX_PAYLOAD_BYTES, Frame, Stream

_BUFFER_S = 0.5

# ALSA cuts a card's name to this. A 485B39 loses half of its date, which is not needed.
_LONGEST_CARD_NAME = 31
_NAME = re.compile(r"(?=333D|485B|633A|SDC0).{7}(?P<format>[123]).{6}(?P<digits>\d+)")
_FULL_SCALE_COUNTS = 2**23


def g_per_full_scale(name: str, mv_per_g: float | None) -> list[float]:
    """For each of the two channels. Raises InputError if the name does not settle it."""
    found = _NAME.search(name)
    width = 5 if found and found["format"] == "1" else 7
    if found is None or len(found["digits"]) < 2 * width:
        raise InputError(f"'{name}' holds no calibration; give 'scale', in g at full scale")
    sensitivities = [int(found["digits"][start : start + width]) for start in (0, width)]
    if not all(sensitivities):
        raise InputError(f"'{name}' holds a sensitivity of zero; give 'scale'")
    if found["format"] == "1":  # counts per m/s²
        return [_FULL_SCALE_COUNTS / (s * STANDARD_GRAVITY_M_S2) for s in sensitivities]
    if mv_per_g is None:
        raise InputError(f"'{name}' measures volts; give the sensor's mv_per_g")
    counts_per_volt = [s * (20 if found["format"] == "3" else 1) for s in sensitivities]
    return [_FULL_SCALE_COUNTS / counts / (mv_per_g / 1000) for counts in counts_per_volt]


def is_named(name: str, wanted: str) -> bool:
    """PortAudio's name is the card's, a colon and the input's. `wanted` may be the uncut card's."""
    card, wanted = name.lower().partition(":")[0], wanted.lower()
    return wanted in name.lower() or (":" not in wanted and card == wanted[:_LONGEST_CARD_NAME])


def capture(source: AudioSource) -> None:
    import sounddevice

    inputs = [d for d in sounddevice.query_devices() if d["max_input_channels"]]
    matches = [device for device in inputs if is_named(device["name"], source.device)]
    if len(matches) != 1:
        present = "; ".join(device["name"] for device in inputs) or "none"
        raise SourceError(
            f"{len(matches)} audio inputs match '{source.device}'; present: {present}"
        )
    (device,) = matches
    channels = source.channel_count
    scales = [source.scale] if source.scale else g_per_full_scale(device["name"], source.mv_per_g)
    gains = np.resize(np.array(scales, "<f4"), channels)
    count = min(1024, MAX_PAYLOAD_BYTES // (4 * channels))
    with sounddevice.InputStream(
        source.sample_rate_hz, count, device["index"], channels, "float32", _BUFFER_S
    ) as audio:
        stream, position = Stream(secrets.randbits(32), audio.samplerate, channels, "float32", 1), 0
        while True:
            samples, overflowed = audio.read(count)
            frame = Frame(stream, position, bool(overflowed), (samples * gains).tobytes())
            sys.stdout.buffer.write(frame.encode())
            sys.stdout.buffer.flush()
            position += count


if __name__ == "__main__":
    try:
        capture(AudioSource.model_validate_json(sys.argv[1]))
    except GearwatchError as error:
        sys.exit(str(error))
