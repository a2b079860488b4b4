"""Samples to verdict on one core, per second of 12.8 kHz signal, beside the usual libraries."""

import argparse
import time
import warnings

import numpy as np
import scipy.fft

from agent.features.window import Features
from agent.models.bundle import parse_bundle
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from benchmarks.common import print_table, quickly_trained
from benchmarks.peers import SCALES, MiniRocketRidge, Second
from benchmarks.usual_libraries import UsualFeatures, unstrided_encoder
from tests.machines import GEARBOX, MOTOR, RATE_HZ, RPM, Machine

SECONDS = 40
ROUND_S = 0.3


def gearwatch_pipeline(model, asset):
    """With both heads, a learned baseline, life and ISO zones, one window at a time."""
    machine = Machine(asset | {"machine_class": "gear_vr5"})
    monitor = Monitor(machine.asset, model)
    while not monitor.push(machine.block(1))[0].verdict.baseline:
        pass
    return lambda samples: monitor.push(machine.as_block(samples[None]))


def usual_pipeline(model, samples):
    kinematics = Machine().kinematics
    bands_hz = Features.of(samples[None], RATE_HZ, kinematics, RPM).envelopes.bands_hz
    fault_hz = [signature.order * RPM / 60 for signature in kinematics.signatures[:4]]
    return UsualFeatures(RATE_HZ, bands_hz, model.card.site.layout.edges_hz, fault_hz)


def minirocket_pipeline(signal):
    seconds = [Second(samples, RATE_HZ, RPM, None, n % 2) for n, samples in enumerate(signal[:4])]
    peer = MiniRocketRidge(SCALES["standardised"], seconds, seed=0)
    peer.fit(seconds)
    return lambda samples: peer.predict(peer.inputs([Second(samples, RATE_HZ, RPM, None, None)]))


def ms_per_second(pipeline, signal):
    """Every pipeline gets the same time, after one call that warms the caches."""
    pipeline(signal[0])
    started, calls = time.process_time(), 0
    while (elapsed_s := time.process_time() - started) < ROUND_S:
        pipeline(signal[calls % len(signal)])
        calls += 1
    return 1000 * elapsed_s / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="taken in turns; the median counts")
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")
    model = Model(parse_bundle(quickly_trained(Machine()), "benchmark"))

    def signal_of(asset, *faults):
        return Machine(asset).samples(SECONDS, *faults).reshape(SECONDS, RATE_HZ)

    faulty, sound = signal_of(MOTOR, "inner_race"), signal_of(MOTOR)
    runs = {
        "gearwatch, trained model, faulty bearing": (gearwatch_pipeline(model, MOTOR), faulty),
        "gearwatch, trained model, sound bearing": (gearwatch_pipeline(model, MOTOR), sound),
        "gearwatch, built-in model, sound bearing": (
            gearwatch_pipeline(Model.load(), MOTOR),
            sound,
        ),
        "gearwatch, built-in model, two-shaft gearbox": (
            gearwatch_pipeline(Model.load(), GEARBOX),
            signal_of(GEARBOX, "inner_race"),
        ),
        "The same features from SciPy and pyts": (usual_pipeline(model, faulty[0]), faulty),
        "MiniRocket (aeon) and a ridge classifier": (minirocket_pipeline(faulty), faulty),
        "Method 1's unstrided encoder in ONNX Runtime": (unstrided_encoder(), faulty),
        "One FFT": (scipy.fft.rfft, faulty),
    }
    timings = [[ms_per_second(*run) for run in runs.values()] for _ in range(rounds)]
    medians = np.median(timings, axis=0)
    rows = [[n, f"{ms:.3g}", f"{ms / medians[0]:.3g}"] for n, ms in zip(runs, medians, strict=True)]
    print_table(["Per second of signal", "ms", "Times the first row"], rows)


if __name__ == "__main__":
    main()
