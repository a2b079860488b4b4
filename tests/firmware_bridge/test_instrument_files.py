"""Text in the shapes that instruments and phone apps write. All hold the same three axes."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import gearwatch
from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.recordings.units import unit_in_name
from firmware_bridge.sources.replay import ReplaySource
from tests.machines import noise

RATE_HZ = 500
IN_G = noise(rms=0.3, shape=(3, 1100)).astype(float) + np.array([[0], [0.6], [0.8]])
PER_G = {"g": 1, "mg": 1000, "si": 9.80665, "mm": 9806.65, "counts": 16384}


def fields(n):
    """What a row's template can name: times, the axes in each unit, and other sensors."""
    axes, moment = IN_G[:, n], datetime(2026, 3, 5, 23, 59, 59) + timedelta(seconds=n / RATE_HZ)
    return {unit: "~".join(f"{v:.7g}" for v in axes * k) for unit, k in PER_G.items()} | {
        "n": n,
        "s": n / RATE_HZ,
        "ms": 2 * n,
        "unix_ms": 1_772_700_000_000 + 2 * n,
        "clock": f"{moment:%H:%M:%S}",
        "milli": f"{moment.microsecond // 1000:03}",
        "day": moment.day,
        "size": 9.80665 * np.linalg.norm(axes),
        "other": "~".join(f"{v:.3f}" for v in 40 * IN_G[:, -n] - 20),
        "one": f"{IN_G[0, -n]:.4f}",
    }


FIELDS = [fields(n) for n in range(IN_G.shape[1])]


def write(folder, heading, row, separator=",", encoding="utf-8"):
    """`~` stands for the separator."""
    lines = [heading, *(row.format(**one) for one in FIELDS)]
    (folder / "a.csv").write_text("\n".join(lines).replace("~", separator) + "\n", encoding)
    return folder / "a.csv"


def lvm(units="m/s^2~m/s^2~m/s^2", step="0.002000"):
    return (
        "LabVIEW Measurement~\nWriter_Version~2\nTime~10:00:00.5\n***End_of_Header***~\n~\n"
        f"Channels~3~~\nSamples~1100~1100~1100~\nY_Unit_Label~{units}~\nX0~0.0E+0~0.0E+0~0.0E+0~\n"
        f"Delta_X~{step}~{step}~{step}~\n***End_of_Header***~~~\nX_Value~x~y~z~Comment"
    )


PLAIN = {
    "magnitude last": (
        '"Time (s)"~"x (m/s^2)"~"y (m/s^2)"~"z (m/s^2)"~"Absolut (m/s^2)"',
        "{s}~{si}~{size}",
    ),
    "magnitude first": ("t (s)~aT (m/s²)~ax (m/s²)~ay (m/s²)~az (m/s²)", "{s}~{size}~{si}"),
    "gravity beside them": (
        "ACCELEROMETER X (m/s²)~ACCELEROMETER Y (m/s²)~ACCELEROMETER Z (m/s²)~GRAVITY X (m/s²)~"
        "LIGHT (lux)~Time since start in ms ~YYYY-MO-DD HH-MI-SS_SSS",
        "{si}~{one}~80~{ms}~2026-03-0{day} {clock}:{milli}",
    ),
    "milligauss": (
        "time[us]~acc_x[mg]~acc_y[mg]~acc_z[mg]~mag_x[mG]~mag_y[mG]~mag_z[mG]",
        "{ms}000~{mg}~{other}",
    ),
    "an inertial unit": (
        "time~Device~AccX(g)~AccY(g)~AccZ(g)~AsX(°/s)~HX(uT)~Q0()~Height(m)~Voltage(V)",
        "2026-3-{day} {clock}.{milli}~W1~{g}~{other}~null~3.7",
    ),
    "named axes beside a gyroscope": ("millis~ax~ay~az~gx~gy~gz", "{ms}~{g}~{other}"),
    "Unix seconds": ("timestamp~x_mg~y_mg~z_mg", "{unix_ms}e-3~{mg}"),
    "Unix milliseconds": ("timestamp~x_mg~y_mg~z_mg", "{unix_ms}~{mg}"),
    "Unix nanoseconds": ("time~x_mg~y_mg~z_mg", "{unix_ms}000000~{mg}"),
    "nanoseconds since boot": ("uptime (ns)~x_mg~y_mg~z_mg", "{ms}000000~{mg}"),
    "day-first stamps": ("Zeit~x / m/s²~y / m/s²~z / m/s²", "0{day}.03.2026 {clock}.{milli}~{si}"),
    "time last": ("x in mm/s^2~y in mm/s^2~z in mm/s^2~t/s", "{mm}~{s}"),
    "LabVIEW without times": (lvm(), "~{si}"),
    "LabVIEW with times": (lvm(), "{s:.6f}~{si}"),
    "a logger's four header lines": (
        '"TOA5"~"Station"~"CR6"\n"TIMESTAMP"~"RECORD"~"X"~"Y"~"Z"\n"TS"~"RN"~"mg"~"mg"~"mg"\n'
        '""~""~"Smp"~"Smp"~"Smp"',
        '"2026-03-0{day} {clock}.{milli}"~{n}~{mg}',
    ),
    "settings in one comment": ("# rig=4, fs=500, unit=m/s2\nx~y~z", "{si}"),
    "a lead-in": (";Epoch (hh:mm:ss)\n;Headers, time_s~Ax~Ay~Az", "{s}~{g}"),
    "an index with no title": ("~x [mg]~y [mg]~z [mg]~t_s", "{n}~{mg}~{s}"),
    "numbers in a comment": ("#Gain~1~1~1\nt~x_mg~y_mg~z_mg", "{clock}.{milli}~{mg}"),
    "an interval": ("Sampling interval: 2 ms\nUnit: mg\n\nx~y~z", "{mg}"),
    "a rate for each channel": ("Name~x~y~z\nSampleRate~500~500~500\nUnit~mg~mg~mg", "{n}~{mg}"),
    "a title over the units": ("~Pump 3~Pump 3~Pump 3\nTime~x~y~z\n[s]~[mg]~[mg]~[mg]", "{s}~{mg}"),
    "a wrong code page": ("t [s]~x [m/sÂ²]~y [m/s?]~z [m/s\ufffd]", "{s}~{si}"),
    "full-width": ("时间(s)~加速度X\uff08m/s²\uff09~加速度Y(㎨)~加速度Z(m·s⁻²)", "{s}~{si}"),
}


@pytest.mark.parametrize("separator", [",", "; ", "\t"])
@pytest.mark.parametrize("name", PLAIN)
def test_only_the_acceleration_is_read_and_in_g(tmp_path, name, separator):
    recording = gearwatch.read_recording(write(tmp_path, *PLAIN[name], separator))
    assert recording.sample_rate_hz == RATE_HZ
    np.testing.assert_allclose(recording.read(), IN_G, atol=1e-5)


@pytest.mark.parametrize(
    "heading",
    [
        "t (s) x (mg) y (mg) z (mg)",
        "# Time in s   Axis x [mg]   Axis y [mg]   Axis z [mg]",
        "t x y z\ns mg mg mg",
    ],
)
def test_titles_between_spaces_keep_their_units(tmp_path, heading):
    recording = gearwatch.read_recording(write(tmp_path, heading, "{s}~{mg}", "  "))
    np.testing.assert_allclose(recording.read(), IN_G, atol=1e-5)


@pytest.mark.parametrize("heading", ["Motor side x (mg)", "Acceleration, mg", "x\nmg", "Unit: mg"])
def test_a_lone_column_keeps_its_unit(tmp_path, heading):
    path = write(tmp_path, heading, "{one}")
    assert gearwatch.read_recording(path, sample_rate_hz=RATE_HZ).scales == (1e-3,)


@pytest.mark.parametrize(
    ("step", "rate_hz"),
    [("0.000977", 1024), ("0.000039", 25_600), ("0.000083", 12_000), ("0.003000", 333.33)],
)
def test_a_rounded_step_gives_the_rate_that_it_stands_for(tmp_path, step, rate_hz):
    path = write(tmp_path, lvm(step=step), "~{si}", "\t")
    assert gearwatch.read_recording(path).sample_rate_hz == rate_hz


DOUBTFUL = {
    r"gravity in m/s²; .*--unit": ("t~x~y~z", "{s}~{si}"),
    "gravity in mm/s²": ("#time~accel_x~accel_y~accel_z", "{s}~{mm}"),
    "gravity in mg": ("", "{s}~{mg}"),
    "mentions m/s², but not plainly": ("~Acceleration (m/s²)\nt~x", "{s}~{one}"),
    "mentions mg": ("t~acc_mg_x", "{s}~{one}"),
    "mentions mm/s²": ("t~value~unit", "{s}~{one}~mm/s2"),
    "'current_A' is in amperes.* from 0 = current_A": ("t~current_A", "{s}~{one}"),
    "'F .N.' is in newtons.* 3 = F": ("t~x~y~z~F (N)", "{s}~{g}~{one}"),
    "'gyro_x' is not plainly acceleration": ("t~x~y~z~gyro_x", "{s}~{g}~{one}"),
    "'MagX .mG.' is in mg, and not plainly": ("t~MagX (mG)", "{s}~{one}"),
    "is in yd/s2": ("t~acc (yd/s2)", "{s}~{one}"),
    "no sample rate, nor a time column": (lvm(step="0.000020"), "~{si}"),
    "steps of 2 of no stated unit": ("time~x~y~z", "{ms}~{g}"),
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_doubt_stops_with_its_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        gearwatch.read_recording(write(tmp_path, *DOUBTFUL[cause]))


@pytest.mark.parametrize(
    ("heading", "row", "options", "note"),
    [
        ("t~x~y~z", "{s}~{si}", {"unit": "m/s^2"}, "Unit: m/s², as given."),
        ("t~x~y~z", "{s}~{counts}", {"scale": 1 / 16384}, "g per unit of the file, as given."),
        ("t~x_g~y_g~z_g", "{s}~{mg}", {"unit": "mg"}, "as given, in place of the file's g."),
        ("t~x_mg~y_mg~z_mg", "{s}~{mg}", {}, "Unit: mg, as the file declares."),
        ("t~x~y~z", "{s}~{g}", {}, "declares no unit, but its offset looks like gravity in g."),
    ],
)
def test_the_note_says_which_unit_was_used_and_why(tmp_path, heading, row, options, note):
    recording = gearwatch.read_recording(write(tmp_path, heading, row), **options)
    assert note in recording.notes[0]
    np.testing.assert_allclose(recording.read(), IN_G, atol=1e-5)


def test_strong_vibration_about_zero_is_not_taken_for_gravity():
    samples = noise(rms=300, shape=(1, 1100))
    recording = gearwatch.read_recording(samples - samples.mean() + 9.8, sample_rate_hz=RATE_HZ)
    assert "gravity" not in recording.notes[0]


def test_training_and_strokes_need_no_levels(tmp_path):
    path = write(tmp_path, "t~ia~ib~ic~power_w", "{s}~{g}~{one}")
    assert open_recording(Excerpt(file=path)).channel_names == ("ia", "ib", "ic", "power_w")
    ReplaySource(type="replay", file=path).check()


def test_a_replay_needs_its_unit(tmp_path):
    path = write(tmp_path, "t~x~y~z", "{s}~{si}")
    with pytest.raises(InputError, match="gravity in m/s²"):
        ReplaySource(type="replay", file=path).check()
    ReplaySource(type="replay", file=path, unit="m/s2").check()


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("Accel Mm S2", "mm/s²"),
        ("a [in/sec^2]", "in/s²"),
        ("a (m/s/s)", "m/s²"),
        ("a/g", "g"),
        ("a (mV/g)", "mV/g"),
        ("a [μg]", "µg"),
        ("seconds_elapsed", "s"),
        ("Time (nanoseconds)", "ns"),
        ("sensor_A", ""),
        ("Sensor (DE)", ""),
    ],
)
def test_units_as_people_spell_them(name, unit):
    assert unit_in_name(name) == unit
