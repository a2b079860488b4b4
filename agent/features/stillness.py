"""Whether a channel holds nothing but the sensor's own noise, as it does on a stopped machine."""

import numpy as np

from agent.features.spectrum import FLOOR_BINS
from agent.features.window import Window

# Nothing that turns is as quiet as this, while the noise of a good accelerometer is.
_SILENT_G = 0.002
# The noise of the cheapest MEMS sensors and converters stays under this.
_SENSOR_NOISE_G = 0.04
# Noise that spans so few steps of the converter is its own, whatever the unit.
_NOISE_STEPS = 3.0
# A housing's resonances lift a machine's spectrum by far more than a sensor's filter tilts it.
_FLAT_DB = 6.0
# Noise has a kurtosis of 3, and faint impacts raise it well over this.
_NOISE_KURTOSIS = 4.0
# Among ten thousand bins, noise reaches about 11 dB over its floor.
_TONE_DB = 14.0
_TONAL_SHARE = 0.03
# A stopped machine still hums with the mains and their first harmonics.
_MAINS_HZ = np.outer((50.0, 60.0), range(1, 8)).ravel()


def is_sensor_noise(window: Window, channel: int) -> bool:
    """This needs no baseline, so it also knows a machine that was stopped from the start."""
    rms_g, speed = (
        float(window.levels.rms_g[channel]),
        window.features.other_speed or window.features.speed,
    )
    if rms_g <= _SILENT_G and window.block.scale:
        return not (speed and speed.is_sure)
    if rms_g <= _SENSOR_NOISE_G and is_featureless(window, channel):
        return True
    if window.block.scale or not (rms_g <= _SILENT_G or is_featureless(window, channel)):
        return False
    values = np.unique(window.features.spectrum.centred[channel, :1024])
    return bool(rms_g <= _NOISE_STEPS * np.diff(values).min(initial=np.inf) < np.inf)


def is_featureless(window: Window, channel: int) -> bool:
    """Whether the spectrum is flat, with no impacts and no tones but the mains."""
    levels, spectrum, speed = (
        window.levels,
        window.features.spectrum,
        window.features.other_speed or window.features.speed,
    )
    if (speed and speed.is_sure) or levels.kurtosis[channel] > _NOISE_KURTOSIS:
        return False
    # Sensors drift in the lowest bands, and their filters cut the highest.
    widths_db = 10 * np.log10(np.diff(levels.edges_hz))
    densities_db = (levels.floors_db[channel] - widths_db).tolist()[2:-1]
    if max(densities_db, default=0) - min(densities_db, default=0) > _FLAT_DB:
        return False
    power = spectrum.power[channel]
    floor_db = spectrum.floor_db[channel].repeat(FLOOR_BINS)[: len(power)]
    tones = np.flatnonzero(spectrum.power_db[channel] > floor_db + _TONE_DB)
    # A window spreads a tone, and the sensor's own drift at 0 Hz, over two bins on either side.
    distances = np.abs(tones[:, None] - np.append(_MAINS_HZ, 0) * spectrum.duration_s)
    return bool(power[tones[distances.min(axis=1) > 2]].sum() < _TONAL_SHARE * power.sum())
