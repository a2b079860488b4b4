import gzip
import json
import sys

import numpy as np
import pytest
import scipy.io

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2
from tests.machines import noise
from tests.workbooks import write_workbook

SIGNAL = noise(rms=0.1, shape=(2, 2000)).round(5).astype(float)
IN_SI = SIGNAL * STANDARD_GRAVITY_M_S2
WORKSPACE = {
    "settings": {"fs": 8000.0, "note": "a note that is longer than sixteen letters"},
    "run": {"sensors": {"unit": "m/s^2", "x": IN_SI[0], "y": IN_SI[1]}},
    "rpm": np.full(2000, 1500.0),
}


def write_matlab_5(path):
    scipy.io.savemat(path, WORKSPACE)


def write_matlab_73(path, variables=WORKSPACE):
    pytest.importorskip("mat73")
    pytest.importorskip("hdf5storage").savemat(str(path), variables, store_python_metadata=False)


def write_tdms(path, steps=(1 / 8000, 1 / 8000), axis="s"):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(path) as writer:
        for part in np.split(IN_SI, 2, axis=1):
            writer.write_segment(
                [
                    nptdms.ChannelObject(
                        "run",
                        name,
                        row,
                        {"wf_increment": step, "unit_string": "m/s²", "wf_xunit_string": axis},
                    )
                    for name, row, step in zip("xy", part, steps, strict=True)
                ]
            )


def write_uff(path, binary=0, function=1, unit="m/s^2", time_unit="s"):
    pyuff = pytest.importorskip("pyuff")
    for name, row in zip("xy", IN_SI, strict=True):
        response = pyuff.prepare_58(
            binary=binary,
            id1=name,
            func_type=function,
            rsp_node=1,
            rsp_dir=1,
            ref_node=1,
            ref_dir=1,
            x=np.arange(2000) / {"s": 8000, "ms": 8}[time_unit],
            abscissa_axis_units_lab=time_unit,
            data=row,
            abscissa_spacing=1,
            abscissa_spec_data_type=17,
            ordinate_spec_data_type=12,
            ordinate_axis_units_lab=unit,
            orddenom_spec_data_type=0,
        )
        pyuff.UFF(str(path)).write_sets(response, "add")


def write_timetable(path, version="v7"):
    matio, pandas = pytest.importorskip("matio"), pytest.importorskip("pandas")
    times = np.datetime64("2026-01-01", "ns") + np.arange(2000) * 125_000
    table = pandas.DataFrame(
        {"x_g": SIGNAL[0], "y_m_s2": IN_SI[1]}, pandas.Index(times, name="Time")
    )
    matio.save_to_mat(str(path), {"run": table}, version=version)


def write_parquet(path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    times = np.datetime64("2026-01-01", "ns") + np.arange(2000) * 125_000
    table = arrow.table({"when": times, "site": ["A"] * 2000, "x (g)": SIGNAL[0]})
    table = table.append_column(arrow.field("y", "f8", metadata={"unit": "m/s^2"}), [IN_SI[1]])
    parquet.write_table(table, path, row_group_size=700)


def write_edge_impulse(path, names="xy", values=IN_SI.T):
    sensors = [{"name": name, "units": "m/s2"} for name in names]
    payload = {"interval_ms": 0.125, "sensors": sensors, "values": values.tolist()}
    path.write_text(json.dumps({"protected": {"ver": "v1"}, "payload": payload}))


TABLE = [["Time (s)", "x [m/s²]", "y [m/s²]"], *np.c_[np.arange(2000) / 8000, IN_SI.T].tolist()]
NOTES = [["Pump 3", 2026], *[["checked"]] * 20]
STRUCT_ARRAY = np.array(
    [("x", SIGNAL[0], "g", 8000.0), ("y", IN_SI[1], "m/s^2", 8000.0)],
    [("name", "O"), ("data", "O"), ("unit", "O"), ("fs", "O")],
)
WRITERS = {
    "a.xlsx": lambda path: write_workbook(path, {"Notes": NOTES, "Data": [["Pump 3"], [], *TABLE]}),
    "a.csv.gz": lambda path: path.write_bytes(
        gzip.compress("\n".join(",".join(map(str, row)) for row in TABLE).encode())
    ),
    "a.json": write_edge_impulse,
    "a.parquet": write_parquet,
    "timetable.mat": write_timetable,
    "timetable_v73.mat": lambda path: write_timetable(path, "v7.3"),
    "struct_array_v73.mat": lambda path: write_matlab_73(path, {"run": STRUCT_ARRAY}),
    "milliseconds.uff": lambda path: write_uff(path, time_unit="ms"),
    "v5.mat": write_matlab_5,
    "v73.mat": write_matlab_73,
    "a.tdms": write_tdms,
    "milliseconds.tdms": lambda path: write_tdms(path, (0.125, 0.125), "ms"),
    "unit_cells.mat": lambda path: scipy.io.savemat(
        path,
        {"fs": 8000, "units": np.array(["g", "m/s^2"], object), "xy": np.c_[SIGNAL[0], IN_SI[1]]},
    ),
    "text.uff": write_uff,
    "binary.UNV": lambda path: write_uff(path, binary=1),
    "unlabelled.uff": lambda path: write_uff(path, unit="NONE"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_rate_and_unit_come_from_the_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    recording = open_recording(Excerpt(file=tmp_path / name))
    assert recording.sample_rate_hz == 8000
    np.testing.assert_allclose(recording.read(), SIGNAL, atol=1e-5)
    second = open_recording(
        Excerpt(file=tmp_path / name, channels="1" if "cells" in name else "y", start_s=0.1)
    )
    np.testing.assert_allclose(second.read(100, 900), SIGNAL[1:, 900:1700], atol=1e-5)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    whole = path.read_bytes()
    for kept_share in (0.001, 0.3, 0.8):
        path.write_bytes(whole[: round(kept_share * len(whole))])
        with pytest.raises(InputError, match=f"{name}.*(cut off|no signal)"):
            open_recording(Excerpt(file=path))


@pytest.mark.parametrize(("unit", "metres"), [("mm/s²", 1e-3), ("in/s²", 0.0254), ("µm/s²", 1e-6)])
def test_a_unit_in_latin_1_keeps_its_length(tmp_path, unit, metres):
    path = tmp_path / "a.uff"
    write_uff(path, unit="UNIT?")
    path.write_bytes(path.read_bytes().replace(b"UNIT?", unit.encode("latin-1")))
    np.testing.assert_allclose(
        open_recording(Excerpt(file=path)).read() / metres, SIGNAL, atol=1e-5
    )


def test_each_variable_of_a_timetable_has_its_unit(tmp_path, monkeypatch):
    write_timetable(tmp_path / "a.mat")
    matio = sys.modules["matio"]
    # mat-io reads units but writes none, and it splits a matrix into numbered columns.
    table = matio.load_from_mat(str(tmp_path / "a.mat"))["run"].set_axis(["a_1", "a_2"], axis=1)
    table["b"] = SIGNAL[0]
    table.attrs["varUnits"] = ["mg", "g"]
    monkeypatch.setattr(matio, "load_from_mat", lambda *_, **__: {"run": table})
    recording = open_recording(Excerpt(file=tmp_path / "a.mat"))
    assert (recording.channel_names, recording.scales) == (("a_1", "a_2", "b"), (1e-3, 1e-3, 1))


def test_without_its_library_a_timetable_is_named_and_arrays_are_read(tmp_path, monkeypatch):
    write_timetable(tmp_path / "a.mat")
    beside = {"x": SIGNAL, "fs": np.array([[8000.0]]), "day": np.array([["2026-01-01"]], "M8[ms]")}
    sys.modules["matio"].save_to_mat(str(tmp_path / "b.mat"), beside, version="v7")
    monkeypatch.setitem(sys.modules, "matio", None)
    with pytest.raises(InputError, match=r"MATLAB objects cannot be read.*\[formats\]"):
        open_recording(Excerpt(file=tmp_path / "a.mat"))
    np.testing.assert_allclose(open_recording(Excerpt(file=tmp_path / "b.mat")).read(), SIGNAL)


def test_a_bad_cell_is_named_by_its_sheet_and_row(tmp_path):
    rows = [[], *TABLE[:500], [0.1, "over", 0.1], *TABLE[500:]]
    write_workbook(tmp_path / "a.xlsx", {"Notes": NOTES, "Data": rows})
    with pytest.raises(InputError, match=r"in sheet 'Data', line 502 .*over"):
        open_recording(Excerpt(file=tmp_path / "a.xlsx"))


def test_a_lone_edge_impulse_sensor_needs_no_rows(tmp_path):
    write_edge_impulse(tmp_path / "a.json", "x", IN_SI[0])
    recording = open_recording(Excerpt(file=tmp_path / "a.json"))
    np.testing.assert_allclose(recording.read(), SIGNAL[:1], atol=1e-6)
    write_edge_impulse(tmp_path / "a.json", "xyz")
    with pytest.raises(InputError, match="2 numbers for 3 named sensors"):
        open_recording(Excerpt(file=tmp_path / "a.json"))


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "firmware_bridge.recordings.formats.parquet", raising=False)
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"without pyarrow.*pip install '.\[formats\]'"):
        open_recording(Excerpt(file=tmp_path / "a.parquet"))


def test_signals_at_two_rates_are_listed_to_choose_from(tmp_path):
    write_tdms(tmp_path / "a.tdms", steps=(1 / 8000, 1 / 100))
    with pytest.raises(InputError, match=r"--channels.*0 = x \(2000 samples at 8000 Hz\), 1 = y"):
        open_recording(Excerpt(file=tmp_path / "a.tdms"))
    assert open_recording(Excerpt(file=tmp_path / "a.tdms", channels="1")).sample_rate_hz == 100


def test_a_spectrum_is_no_recording(tmp_path):
    write_uff(tmp_path / "a.uff", function=2)
    with pytest.raises(InputError, match="no time response"):
        open_recording(Excerpt(file=tmp_path / "a.uff"))
    write_tdms(tmp_path / "a.tdms", (0.5, 0.5), "Hz")
    with pytest.raises(InputError, match="only spectra"):
        open_recording(Excerpt(file=tmp_path / "a.tdms"))


def test_elements_of_a_struct_array_go_by_name_and_keep_their_own_rate(tmp_path):
    elements = [("force", SIGNAL[0, :100], 400.0), ("vibration_1", SIGNAL[1], 8000.0)]
    array = np.array(elements, [("Name", "O"), ("Data", "O"), ("fs", "O")])
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"Y": array}})
    recording = open_recording(Excerpt(file=tmp_path / "a.mat", channels="vibration_1"))
    assert recording.sample_rate_hz == 8000
    np.testing.assert_allclose(recording.read(), SIGNAL[1:], atol=1e-6)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_damaged_numpy_header_is_refused(tmp_path, name):
    path = tmp_path / name
    (np.save if name == "a.npy" else np.savez)(path, SIGNAL)
    path.write_bytes(path.read_bytes().replace(b"2000), }", b"2000 , }"))
    with pytest.raises(InputError, match="cut off"):
        open_recording(Excerpt(file=path, sample_rate_hz=8000))


def test_an_end_far_beyond_the_file_is_its_end(tmp_path):
    write_matlab_5(tmp_path / "a.mat")
    assert open_recording(Excerpt(file=tmp_path / "a.mat", end_s=1e308)).length == 2000
