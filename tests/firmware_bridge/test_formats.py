import numpy as np
import pytest
import scipy.io

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2
from tests.machines import noise

SIGNAL = noise(rms=0.1, shape=(2, 2000)).round(5).astype(float)
IN_SI = SIGNAL * STANDARD_GRAVITY_M_S2
WORKSPACE = {
    "settings": {"fs": 8000.0, "note": "a note that is longer than sixteen letters"},
    "run": {"sensors": {"unit": "m/s^2", "x": IN_SI[0], "y": IN_SI[1]}},
    "rpm": np.full(2000, 1500.0),
}


def write_matlab_5(path):
    scipy.io.savemat(path, WORKSPACE)


def write_matlab_73(path):
    pytest.importorskip("mat73")
    pytest.importorskip("hdf5storage").savemat(str(path), WORKSPACE, store_python_metadata=False)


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


def write_uff(path, binary=0, function=1, unit="m/s^2"):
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
            x=np.arange(2000) / 8000,
            data=row,
            abscissa_spacing=1,
            abscissa_spec_data_type=17,
            ordinate_spec_data_type=12,
            ordinate_axis_units_lab=unit,
            orddenom_spec_data_type=0,
        )
        pyuff.UFF(str(path)).write_sets(response, "add")


WRITERS = {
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
@pytest.mark.parametrize("kept_share", [0.001, 0.3, 0.8])
def test_a_cut_off_file_is_refused(tmp_path, name, kept_share):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: round(kept_share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}.*(cut off|no signal)"):
        open_recording(Excerpt(file=path))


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
