"""Energy entropies of a 6-level db4 wavelet packet."""

import numpy as np
import pywt
from scipy.special import entr

from firmware_bridge.samples import Floats

LEVELS = 6


def packet_entropies(samples: Floats) -> Floats:
    """Map (channels, samples) to (channels, 64): each band's part of the entropy, summing to 1."""
    nodes = samples[:, None]
    for _ in range(LEVELS):
        nodes = np.concatenate(pywt.dwt(nodes, "db4", "periodization"), axis=1)
    energies = (nodes.astype(np.float64) ** 2).sum(axis=2) + 1e-30
    entropies = entr(energies / energies.sum(axis=1, keepdims=True))
    return np.asarray(entropies / (entropies.sum(axis=1, keepdims=True) + 1e-30), np.float32)
