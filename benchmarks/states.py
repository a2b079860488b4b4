"""When real lives warn and alarm, and how often sound machines do, beside a rule on the RMS."""

import math
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

import numpy as np

from agent.features.following import SPAN_CYCLES
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import asset_of, replay_life
from agent.settings import AssetSettings
from benchmarks.common import parser_with_data, print_table
from benchmarks.simulated import FIRST_SEED, LAYOUTS
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block
from firmware_bridge.simulation.simulator import Condition, Simulator
from firmware_bridge.tables.table import read_table
from trainer.built_in.machines import Ranges, draw_geometry

FLAGGED = ("warning", "alarm")
START_WINDOWS = 30
RATE_HZ, RPM, DAY_S, INTERVAL_S, SHIFTS_S = 12_800, 1480, 86_400, 600, 16 * 3600


def rms_rule(rms_g):
    """An alarm wherever any channel's RMS is over twice its start."""
    rms_g = np.array(rms_g)
    is_over = (rms_g > 2 * np.median(rms_g[:START_WINDOWS], axis=0)).any(axis=1)
    return ["alarm" if over else "healthy" for over in is_over]


def lasting(states, wanted):
    """For how many snapshots at the end it has been so."""
    return next((n for n, state in enumerate(reversed(states)) if state not in wanted), len(states))


def episodes(states, wanted):
    return sum(is_wanted for is_wanted, _ in groupby(state in wanted for state in states))


def real_lives(data):
    rows, model = [], Model.load()
    for row in (*read_table(data / "lives/femto.csv"), *read_table(data / "lives/ims.csv")):
        said = [
            (result.verdict.state, result.window.levels.rms_g)
            for _, result in replay_life(row.entry, Monitor(asset_of(row.entry), model))
        ]
        states, rms_g = zip(*(pair for pair in said if pair[0] != "stopped"), strict=True)
        cells = [row.entry.file.stem, len(states)]
        for own in (states, rms_rule(rms_g)):
            early = [state in FLAGGED for state in own[: len(own) // 3]]
            first = next(n for n, state in enumerate(own) if state in FLAGGED)
            cells += [
                f"{100 * np.mean(early):.1f}",
                first,
                lasting(own, FLAGGED),
                lasting(own, ["alarm"]),
            ]
        rows.append(cells)
    columns = ["first third flagged, %", "first flag", "last flagged", "last in alarm"]
    header = [f"{name}: {column}" for name in ("gearwatch", "RMS") for column in columns]
    print_table(["Life", "Snapshots", *header], rows)


def coloured(samples, gains_db):
    """The gains are spread evenly over the octaves from 50 Hz up."""
    hz = np.fft.rfftfreq(samples.shape[1], 1 / RATE_HZ).clip(min=50)
    octaves = np.linspace(np.log2(50), np.log2(RATE_HZ / 2), len(gains_db))
    gains = 10 ** (np.interp(np.log2(hz), octaves, gains_db) / 20)
    return np.fft.irfft(np.fft.rfft(samples) * gains, samples.shape[1]).astype(np.float32)


def sound_month(seed, days=30):
    """Two shifts a day, at loads that nobody reports, with knocks in 2 % of the windows."""
    rng = np.random.default_rng(seed)
    geometry = draw_geometry(list(LAYOUTS.values())[seed % 2], Ranges(), 1500, rng)
    monitor = Monitor(AssetSettings(drivetrain=geometry.drivetrain, rpm=RPM), Model.load())
    simulator = Simulator(Kinematics.of(geometry), RPM, RATE_HZ, seed)
    duration_s = math.ceil(SPAN_CYCLES * 60 / (RPM * monitor.kinematics.slowest_order))
    cold_db, season_db = (rng.uniform(-3, 3) + rng.uniform(-2, 2, 4) for _ in range(2))
    warming_s, load_pct, was_running = rng.uniform(900, 3600), 50.0, True
    running_states, idle_states, rms_g, found = [], [], [], set()
    for time_s in range(0, days * DAY_S, INTERVAL_S):
        is_running = time_s % DAY_S < SHIFTS_S and rng.random() > 0.01
        if rng.random() < 0.05:
            load_pct = rng.uniform(0, 100)
        simulator.skip(INTERVAL_S - duration_s)
        if is_running != was_running and rng.random() < 0.3:  # caught while starting or stopping
            simulator.read(0.01, Condition(RPM * was_running))
        rpm, knocks_per_s = (
            RPM * is_running * (1.01 - 0.0002 * load_pct),
            2.0 * (rng.random() < 0.02),
        )
        samples = simulator.read(duration_s, Condition(rpm, load_pct, {}, knocks_per_s))
        gains_db = (
            cold_db * np.exp(-(time_s % DAY_S) / warming_s) + season_db * time_s / DAY_S / days
        )
        block = Block(coloured(samples, gains_db), RATE_HZ, time_s * RATE_HZ, scale=1.0)
        *_, result = monitor.run([block])
        (running_states if is_running else idle_states).append(result.verdict.state)
        rms_g += [result.window.levels.rms_g] * is_running
        found |= {finding.key for finding in result.verdict.findings}
        was_running = is_running
    # A finding stands through a stop, so a stop does not end an episode.
    states = [state for state in running_states if state != "stopped"]
    print(seed, episodes(states, FLAGGED), sorted(found), file=sys.stderr, flush=True)
    return (
        episodes(states, ["alarm"]),
        episodes(states, FLAGGED),
        episodes(rms_rule(rms_g), FLAGGED),
        100 * idle_states.count("stopped") / len(idle_states),
    )


def sound_months(machines, first_seed):
    with ProcessPoolExecutor() as pool:
        months = np.array(list(pool.map(sound_month, range(first_seed, first_seed + machines))))
    header = [
        "Machines",
        "Alarms",
        "Warnings or alarms",
        "RMS: flags",
        "% stopped while not running",
    ]
    print_table(
        header, [[machines, *months[:, :3].sum(0).astype(int), f"{months[:, 3].mean():.1f}"]]
    )


if __name__ == "__main__":
    parser = parser_with_data(__doc__)
    parser.add_argument("--machines", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED + 100)
    arguments = parser.parse_args()
    real_lives(arguments.data)
    sound_months(arguments.machines, arguments.first_seed)
