import numpy as np
import pytest
import scipy.io
import soundfile

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.formats import text
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.recordings.snapshots import read_snapshots
from tests.machines import noise

SIGNAL = noise(rms=0.1, shape=(2, 2000)).round(5)
ROWS = [f"{a:.5f},{b:.5f}" for a, b in SIGNAL.T]
TIMED = [f"{n / 8000:.6f},{row}" for n, row in enumerate(ROWS)]

WRITERS = {
    "a.npy": lambda path: np.save(path, SIGNAL.T),
    "transposed.npy": lambda path: np.save(path, SIGNAL),
    "a.npz": lambda path: np.savez(path, x=SIGNAL[0], y=SIGNAL[1], fs=8000),
    "a.wav": lambda path: soundfile.write(path, SIGNAL.T, 8000, "PCM_24"),
    "a.flac": lambda path: soundfile.write(path, SIGNAL.T, 8000, "PCM_24"),
    "32.wav": lambda path: soundfile.write(path, SIGNAL.T, 8000, "PCM_32"),
    "float.WAV": lambda path: soundfile.write(path, SIGNAL.T, 8000, "FLOAT"),
    "a.mat": lambda path: scipy.io.savemat(
        path, {"run": {"x": SIGNAL[0], "y": SIGNAL[1], "sr": 8000}}
    ),
    "a.csv": lambda path: path.write_text("\n".join(["x,y", *ROWS])),
}
TEXTS = {
    "bare": "\n".join(ROWS),
    "windows": "\ufeff" + "\r\n".join(["x,y", *ROWS, "", ""]),
    "german": "\n".join(["x;y", *ROWS]).replace(",", ";").replace(".", ","),
    "tabs": "\n".join(ROWS).replace(",", "\t"),
    "spaces": "\n".join(ROWS).replace(",", "   "),
    "preamble": "\n".join(["Rig 4, run 2", "", "x,y", *ROWS]),
    "trailing separators": ",\n".join(["x,y", *ROWS]),
    "time": "\n".join(["Time (s),x,y", *TIMED]),
    "index": "\n".join([",x,y", *(f"{n},{row}" for n, row in enumerate(ROWS))]),
    "clock fields": "\n".join(f"8,{59 * (n < 900)},{n * 39},{row}" for n, row in enumerate(ROWS)),
    "slow clock fields": "\n".join(
        f"08;{n // 600};{n // 10 % 60};{n % 10};{row.replace(',', ';')}"
        for n, row in enumerate(ROWS)
    ),
    "an index and no names": "\n".join([",0,1", *(f"{n},{row}" for n, row in enumerate(ROWS))]),
    "no names from pandas": "\n".join(["0,1", *ROWS]),
    "quoted decimal commas": "\n".join(
        '"{}","{}"'.format(*r.replace(",", " ").replace(".", ",").split()) for r in ROWS
    ),
    "empty rows": "\n".join(["x,y", *ROWS[:900], ",", "", *ROWS[900:], ",,"]),
    "coarse clock": "\n".join(f"{n // 80 / 100},{row}" for n, row in enumerate(ROWS)),
    "falling clock": "\n".join(f"{-n},{row}" for n, row in enumerate(ROWS)),
    "process values": "\n".join(["x,y,RPM,Oil (°C)", *(f"{row},1500,40" for row in ROWS)]),
    "spreadsheet days": "\n".join(
        f"{46000 + n / 8000 / 86400:.11f},{r}" for n, r in enumerate(ROWS)
    ),
    "jittering clock": "\n".join(
        f"{(n + 5 * np.sin(n / 9)) / 8000:.6f},{r}" for n, r in enumerate(ROWS)
    ),
    "oscilloscope": "\n".join(
        [
            "X,CH1,CH2,Start,Increment,",
            "Sequence,Volt,Volt,-6e-2,1.25e-4",
            *(f"{n},{r}," for n, r in enumerate(ROWS)),
        ]
    ),
    "a force beside them": "\n".join(
        ["x,y,F", "g pk,g pk,kip", *(f"{row},{row[:6]}" for row in ROWS)]
    ),
    "a slow value beside them": "\n".join(
        ["x,y,T", *(r + ",40" * (n % 1000 == 999) for n, r in enumerate(ROWS))]
    ),
    "dates": "\n".join(["when,x,y", *(f"2026-01-01T00:00:00,{row}" for row in ROWS)]),
}


def read(path, **options):
    return open_recording(Excerpt(file=path, **{"sample_rate_hz": 8000} | options))


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_samples(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name).read(), SIGNAL, atol=1e-6)


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TEXTS[name].encode())
    np.testing.assert_allclose(read(tmp_path / "a.csv").read(), SIGNAL, atol=1e-6)


def test_one_column_with_decimal_commas_is_one_channel(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(f"{v:.5f}".replace(".", ",") for v in SIGNAL[0]))
    np.testing.assert_allclose(read(tmp_path / "a.csv").read(), SIGNAL[:1], atol=1e-6)


STAMPED = [f"2026-01-01 10:00:{n / 8000:09.6f},{row}" for n, row in enumerate(ROWS)]
DECLARING = {
    "in the names": ["t,x [m/s²],y (m/s^2)", *TIMED],
    "in a row of units": ["Zeit,x,y", "s,m/s2,m/s2", *TIMED],
    "in a preamble": ["Sample rate: 8 kHz", "Unit: m/s²", "x,y", *ROWS],
    "in cells above": ["Sampling Rate (Hz),8000", "Units,m/s^2", "", *ROWS],
    "in time stamps": ["when,x_m_s2,y_m_s2", *STAMPED],
    "in durations": [
        "t,[m/s2] x,[m/s2] y",
        *(
            row.replace("2026-01-01 10", "0 days 00").replace("00.000000,", "00,")
            for row in STAMPED
        ),
    ],
    "with a space in the rate": ["Sample rate: 8 000 Hz", "x (V) [m/s²],y (H) [m/s²]", *ROWS],
    "beside a machine called a unit": ["Unit,t,x_m_s2,y_m_s2", *(f"P3,{row}" for row in TIMED)],
    "in both": ["t,x [m/s2],y [m/s2]", "s,-,-", *TIMED],
    "in hours": [
        "Time (h),x_m_s2,y_m_s2",
        *(f"{n / 8000 / 3600:.6e},{r}" for n, r in enumerate(ROWS)),
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", DECLARING)
def test_rate_and_units_come_from_the_file(tmp_path, name, encoding):
    (tmp_path / "no_extension").write_text("\n".join(DECLARING[name]), encoding)
    recording = read(tmp_path / "no_extension", sample_rate_hz=None)
    assert recording.sample_rate_hz == 8000
    np.testing.assert_allclose(recording.read(), SIGNAL / 9.80665, atol=1e-6)


@pytest.mark.parametrize(
    "lines",
    [
        ["Units,g,milli-g", "x,y", *ROWS],
        ["x,y", "Units,g,mg", *ROWS],
        [line.replace(",", "\t") for line in ["Y_Unit_Label,g,mg,", "X_Value,x,y,Comment", *TIMED]],
    ],
)
def test_each_column_has_its_own_unit(tmp_path, lines):
    (tmp_path / "a.lvm").write_text("\n".join(lines))
    recording = read(tmp_path / "a.lvm")
    assert recording.channel_names == ("x", "y")
    np.testing.assert_allclose(recording.read(), SIGNAL * [[1], [1e-3]], atol=1e-7)


def test_what_the_reader_settled_by_itself_is_noted(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["x [mV],y [mV],rpm", *(f"{r},900" for r in ROWS)]))
    unscaled, left_out = read(tmp_path / "a.csv").notes
    assert "Left out: rpm;" in left_out
    assert "taken as g; its values are in mV" in unscaled
    (scaled,) = read(tmp_path / "a.csv", channels="x", scale=0.01).notes
    assert "0.01 g per unit of the file, as given, in place of the file's mV" in scaled


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["t,x,y", *(row for n, row in enumerate(TIMED) if n % 200 < 190)], "uneven, at 76.* Hz"),
        (["t,x,y", *TIMED, *TIMED], "time starts again from 0"),
        (
            ["t,axis,a", *(f"{n // 2},{'xy'[n % 2]},{v}" for n, v in enumerate(SIGNAL[0]))],
            "take turns between x, y",
        ),
        (
            ["t,Channel,a", *(f"{n // 2},{n % 2},{v}" for n, v in enumerate(SIGNAL[0]))],
            "take turns between 0, 1",
        ),
        (["Frequency [Hz],x,y", *TIMED], "holds a spectrum"),
        (
            ["x,y,z", *ROWS[:900], *(f"{row},0.1" for row in ROWS[900:])],
            "column 3 begins late",
        ),
        (["x,y,z", *(f"{row},0.1" for row in ROWS[:100]), *ROWS[100:]], "ends early"),
        (["x;y", *(f"{a:,.0f};{b:,.0f}" for a, b in 4000 * SIGNAL.T)], "thousands separator"),
        (["x,y", *ROWS[:100], *map(str, SIGNAL[0, 100:])], "line 2 .*not numbers like the rest"),
        (["Motor,Load", *ROWS], "'Load' is named like a process value.*0 = Motor"),
        (["t,x,y", *TIMED[:900], *TIMED[1200:]], "a gap of 0.0376 s after sample 900"),
        (["x,y", *ROWS[:900], "#N/A,0.1", *ROWS[900:]], "line 902 .*#N/A"),
        (["x (mm/s),y (mm/s)", *ROWS], "no acceleration"),
        (["x,tacho", *ROWS], "may be pulses.*0 = x .*1 = tacho"),
        (["rpm,temperature", *ROWS], "none of its signals"),
        (["t,x,y", *(row for n, row in enumerate(TIMED) if n % 10 < 9)], "10 % of the samples"),
        (["when,x,y", "2026-01-01 09:59:59.9,n/a,0", *STAMPED], "line 2 "),
        (["when,x,y", *STAMPED, "Total,1.5,2.5"], "line 2002 "),
        (["x (g),y (g)", *(f"{row} g" for row in ROWS)], "holds a unit"),
        (["x;y", *(f"{a};{b + 9000:,.2f}" for a, b in SIGNAL.T)], "thousands separator"),
        (["t,x,y", f",{ROWS[0]}", *TIMED[1:]], "line 2 "),
        (["Fs: 8000", "t,x,y", *(f"{n / 4000},{r}" for n, r in enumerate(ROWS))], "gives 4000 Hz"),
        (
            ["t,sensor,a", *(f"{n},{n % 9 % 2},{v}" for n, v in enumerate(SIGNAL[0]))],
            "take turns between 0, 1 in column 'sensor'",
        ),
        (
            [",".join(f"{v:.2f}" for v in np.sin(np.arange(32) + n)) for n in range(1100)],
            "is each row a window of 32 samples",
        ),
    ],
)
def test_doubtful_text_names_the_cause(tmp_path, lines, cause):
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.csv")


def test_a_long_text_file_reads_the_same_from_its_scratch_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_PIECE_CHARACTERS", 1000)
    (tmp_path / "a.csv").write_text("\n".join(["t,x,y", *TIMED]))
    recording = read(tmp_path / "a.csv", sample_rate_hz=None, start_s=0.1)
    joined = np.concatenate([block.samples for block in recording.blocks(0.03)], axis=1)
    np.testing.assert_allclose(joined, SIGNAL[:, 800:], atol=1e-6)


def test_excerpt_picks_channels_span_and_scale(tmp_path):
    WRITERS["a.csv"](tmp_path / "a.csv")
    recording = read(tmp_path / "a.csv", channels="Y 0", start_s=0.1, end_s=0.2, scale=2)
    np.testing.assert_allclose(recording.read(), 2 * SIGNAL[::-1, 800:1600], atol=1e-6)
    assert next(recording.blocks()).start_s == 0.1


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(b",") if name == "a.csv" else len(content) // 2])
    with pytest.raises(InputError, match=f"{name}.*cut off"):
        read(path)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (SIGNAL, {"sample_rate_hz": None}, "no sample rate"),
        (SIGNAL, {"channels": "7"}, "no channel '7'; choose.* from 0 .*, 1 "),
        (SIGNAL, {"start_s": 9}, "too short"),
        (np.where(np.arange(2000) == 800, np.nan, SIGNAL), {}, "NaN or infinity at 0.100 s"),
        (np.array([{}]), {}, "not a plain NumPy array"),
    ],
)
def test_unusable_recordings_name_the_cause(tmp_path, samples, options, cause):
    np.save(tmp_path / "a.npy", samples)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.npy", **options).read()


@pytest.mark.parametrize("row", [0, 700, 1999])
def test_a_nan_among_the_times_is_named(tmp_path, row):
    (tmp_path / "a.csv").write_text(
        "\n".join(["t,x,y", *TIMED[:row], "NaN,0,0", *TIMED[row + 1 :]])
    )
    with pytest.raises(InputError, match=f"time column 't' holds NaN at sample {row};"):
        read(tmp_path / "a.csv", sample_rate_hz=None)


def test_an_unknown_binary_file_gets_one_message(tmp_path, gearwatch, caplog):
    (tmp_path / "a.bin").write_bytes(SIGNAL.tobytes())
    assert gearwatch("analyze", tmp_path / "a.bin").err.splitlines() == [
        f"gearwatch: cannot use {tmp_path / 'a.bin'}: it is no text and no known format; save it "
        "as CSV or WAV"
    ]
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_no_character_is_cut_where_the_encoding_is_judged(tmp_path, encoding, shift):
    lines = ["x [µg],y [µg],Note" + "s" * shift, *(f"{row},{'温度' * 6}" for row in ROWS)]
    (tmp_path / "a.csv").write_text("\n".join(lines), encoding)
    assert read(tmp_path / "a.csv").scales == (1e-6, 1e-6)


def test_many_channels_are_no_windows(tmp_path):
    np.save(tmp_path / "a.npy", noise(shape=(64, 2000)))
    assert len(read(tmp_path / "a.npy").channel_names) == 64
    np.save(tmp_path / "a.npy", noise(shape=(64, 2000)) + noise(shape=(1, 2000)))
    assert len(read(tmp_path / "a.npy", channels="all").channel_names) == 64


def test_named_channels_are_matched_by_name(tmp_path):
    WRITERS["a.csv"](tmp_path / "a.csv")
    recording = read(tmp_path / "a.csv")
    np.testing.assert_allclose(recording.ordered_like(("y", "x")).read(), SIGNAL[::-1], atol=1e-6)
    assert recording.ordered_like(("1", "0")) is recording


def test_a_stated_rate_may_not_contradict_the_file(tmp_path):
    WRITERS["a.wav"](tmp_path / "a.wav")
    with pytest.raises(InputError, match="8000 Hz, but 12000 Hz"):
        read(tmp_path / "a.wav", sample_rate_hz=12_000)


def test_snapshots_come_in_numeric_order_without_other_series(tmp_path):
    for number in (10, 9, 100):
        np.save(tmp_path / f"acc_{number}.npy", SIGNAL[0] + number)
    np.save(tmp_path / "temp_1.npy", SIGNAL[0])
    snapshots = read_snapshots(Excerpt(file=tmp_path, sample_rate_hz=8000))
    assert [round(snapshot.read().mean()) for snapshot in snapshots] == [9, 10, 100]
