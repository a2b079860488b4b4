import gc
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from agent.features.window import Features
from agent.models.bundle import read_bundle
from agent.models.served_model import ServedModel
from agent.runtimes import onnx_runtime, tensorrt_runtime
from agent.runtimes.numpy_runtime import NumpyRuntime
from agent.runtimes.onnx_runtime import OnnxBackend, OnnxRuntime, why_unsafe
from agent.runtimes.selection import Accelerators
from agent.runtimes.tensorrt_runtime import Cuda, EngineCache, TensorRtBackend
from firmware_bridge.errors import InputError, ModelRejectedError
from tests.jetson import describe_cores
from tests.machines import GEARBOX, RATE_HZ, RPM, Machine, simulated
from tests.processes import CPU_RUNTIME, AgentProcess, free_port, wait_for
from tests.stand_in_gpu import StandInCuda, StandInTensorRt

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def install(monkeypatch):
    def with_version(version="10.3.0"):
        trt = StandInTensorRt(StandInCuda(), version)
        monkeypatch.setitem(sys.modules, "tensorrt", trt)
        monkeypatch.setitem(sys.modules, "cuda.bindings", SimpleNamespace(runtime=trt.cuda))
        return trt

    return with_version


@pytest.fixture
def network(built_in):
    return built_in.bundle.networks["portable"]


@pytest.fixture
def windows():
    machine = Machine(GEARBOX)
    faults = ((), ("ball",), ("imbalance",))
    return [Features.of(machine.samples(1, *f), RATE_HZ, machine.kinematics, RPM) for f in faults]


@pytest.mark.parametrize(
    ("version", "name"),
    [(None, CPU_RUNTIME), ("10.3.0", "tensorrt-fp16"), ("11.4.0.106", "tensorrt-fp32")],
)
def test_the_contract(install, tmp_path, network, version, name):
    backend = OnnxBackend() if version is None else install(version) and TensorRtBackend(tmp_path)
    runtime = backend.open(network)
    assert runtime.name == name
    picks = [np.arange(count) * 7 % len(network.known_inputs) for count in (1, 600, 3)]
    answers = [runtime.predict(network.known_inputs[rows]) for rows in picks]
    for rows, outputs in zip(picks, answers, strict=True):
        np.testing.assert_allclose(outputs, network.known_outputs[rows], atol=0.005)
    with pytest.raises(ModelRejectedError):
        backend.open(replace(network, onnx=b"not ONNX"))
    with pytest.raises(ModelRejectedError):
        runtime.predict(network.known_inputs[:, :2])


def test_half_precision_serves_only_where_the_answers_hold(install, tmp_path, network):
    trt = install()
    trt.half_error = 0.5
    assert [TensorRtBackend(tmp_path).open(network).name for _ in range(2)] == ["tensorrt-fp32"] * 2
    assert trt.builds == 2


def test_engines_are_cached_and_rebuilt_when_stale_or_corrupt(install, tmp_path, network):
    trt = install()

    def builds():
        before = trt.builds
        TensorRtBackend(tmp_path).open(network)
        return trt.builds - before

    assert (builds(), builds()) == (1, 0)
    (engine,) = tmp_path.iterdir()
    engine.write_bytes(engine.read_bytes()[:-1] + b"?")
    assert (builds(), builds()) == (1, 0)
    trt.plans_are_stale = True
    assert (builds(), builds()) == (1, 0)
    trt.__version__ = "10.16.2"
    assert builds() == 1
    trt.cuda.gpu_name = b"Thor"
    assert builds() == 1


def test_models_that_share_a_network_build_it_once(install, tmp_path, network):
    trt = install()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(TensorRtBackend(tmp_path).open, [network] * 4))
    assert trt.builds == 1


def test_the_cache_keeps_as_many_engines_as_fit(tmp_path, monkeypatch):
    cache, graphs = EngineCache(tmp_path, "Orin"), [bytes([n]) for n in range(40)]
    for graph in graphs:
        cache.store(graph, True, b"plan")
    assert all(cache.load(graph, True) for graph in graphs)
    monkeypatch.setattr(tensorrt_runtime, "_CACHE_BYTES", 1000)
    cache.store(b"large", True, bytes(1000))
    assert (len(list(tmp_path.iterdir())), cache.load(b"large", True)) == (1, bytes(1000))


def test_a_library_that_does_not_start_is_no_traceback(install, tmp_path, network, monkeypatch):
    install().Builder = Mock(side_effect=TypeError("factory function returned nullptr"))
    with pytest.raises(ModelRejectedError, match="nullptr"):
        TensorRtBackend(tmp_path).open(network)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelRejectedError, match=r"does not load|cores"):
        OnnxBackend("cuda")


def test_memory_is_allocated_once_and_all_freed_even_after_a_failure(install, tmp_path, network):
    cuda = install().cuda
    runtime = TensorRtBackend(tmp_path).open(network)
    allocations = cuda.allocations
    runtime.predict(network.known_inputs)
    assert cuda.allocations == allocations
    cuda.failing = "device"
    with pytest.raises(ModelRejectedError, match="cudaErrorMemoryAllocation"):
        TensorRtBackend(tmp_path).open(network)
    del runtime
    gc.collect()
    assert (cuda.memory, cuda.streams) == ({"host": {}, "device": {}}, {})


def test_the_cpu_serves_while_an_engine_builds_and_again_if_the_gpu_fails(
    install, tmp_path, built_in, windows
):
    trt = install()
    trt.may_build.clear()
    served = ServedModel(built_in, Accelerators.choose("auto", tmp_path)).accelerate_in_background()

    def state():
        assert [o.label for o in served.predict(windows)] == ["healthy", "ball", "imbalance"]
        return served.model.runtime_name, served.reason

    assert state() == (CPU_RUNTIME, "until tensorrt is ready")
    trt.may_build.set()
    wait_for(lambda: "known answers" in served.reason)
    assert state()[0] == "tensorrt-fp16"
    trt.cuda.failing = "launch"
    runtime, reason = state()
    assert runtime == CPU_RUNTIME
    assert "cudaErrorLaunchFailure" in reason


def test_a_named_back_end_that_cannot_serve_is_an_error(install, tmp_path, built_in):
    install("8.6.2")
    with pytest.raises(InputError, match=r"tensorrt cannot start.*too old"):
        Accelerators.choose("tensorrt", tmp_path)
    assert "too old" in ServedModel(built_in, Accelerators.choose("auto", tmp_path)).reason
    install().build_fails = True
    served = ServedModel(built_in, Accelerators.choose("tensorrt", tmp_path))
    served.accelerate()
    with pytest.raises(InputError, match="could not build"):
        served.require_runtime()


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtime_may_not_swap_the_cpu_in_for_cuda(network):
    try:
        OnnxBackend("cuda")
    except ModelRejectedError:
        with pytest.raises(ModelRejectedError, match=r"CUDA|cores"):
            OnnxRuntime(network.onnx, "cuda")
    else:
        pytest.skip("this ONNX Runtime has CUDA")


def test_the_real_cuda_python_has_every_call_that_the_stand_in_has():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    assert all(hasattr(runtime, name) for name in vars(StandInCuda) if name.startswith("cuda"))
    if runtime.cudaGetDeviceCount()[0]:
        with pytest.raises(ModelRejectedError, match="cudaGetDeviceProperties failed: cudaError"):
            Cuda()


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        ("import tensorrt.absent", "--system-site-packages"),
        ("raise ImportError('libnvdla_compiler.so: no such file')", "libnvdla.*l4t-dla-compiler"),
        ("raise OSError('libcudart.so.12: no such file')", "libcudart.*nvidia-jetpack"),
    ],
)
def test_tensorrts_own_import_error_is_shown(tmp_path, monkeypatch, failure, remedy):
    (tmp_path / "tensorrt.py").write_text(failure)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModelRejectedError, match=remedy):
        TensorRtBackend(tmp_path)


def orin_with(folder, online, version):
    """Returns the folder that tells of its cores. Its ONNX Runtime aborts as it is imported."""
    describe_cores(folder, online)
    (folder / f"onnxruntime-{version}.dist-info").mkdir()
    (folder / f"onnxruntime-{version}.dist-info/METADATA").write_text(f"Version: {version}")
    (folder / "onnxruntime.py").write_text("import os; os.abort()")
    return folder / "sys/devices/system/cpu"


@pytest.mark.parametrize(
    ("machine", "online", "version", "unsafe"),
    [
        ("aarch64", 8, "1.23.2", True),
        ("aarch64", 4, "1.18.1", True),
        ("aarch64", 12, "1.23.2", False),
        ("aarch64", 8, "1.32.0", False),
        ("x86_64", 8, "1.23.2", False),
    ],
)
def test_where_onnx_runtime_is_unsafe(tmp_path, monkeypatch, machine, online, version, unsafe):
    monkeypatch.setattr(onnx_runtime, "_CORES", orin_with(tmp_path, online, version))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert bool(why_unsafe.__wrapped__()) == unsafe


def test_with_cores_offline_doctor_runs_tensorrt_and_the_cpu(tmp_path):
    script = f"""
import pathlib, platform, sys, types
from agent.runtimes import onnx_runtime
from gearwatch.cli import main
from tests.stand_in_gpu import StandInCuda, StandInTensorRt
sys.path.insert(0, {str(tmp_path)!r})
platform.machine = lambda: "aarch64"
onnx_runtime._CORES = pathlib.Path({str(orin_with(tmp_path, 8, "1.23.2"))!r})
sys.modules["tensorrt"] = trt = StandInTensorRt(StandInCuda(), "10.3.0")
sys.modules["cuda.bindings"] = types.SimpleNamespace(runtime=trt.cuda)
main(["doctor", sys.argv[1]])
"""
    config = AgentProcess(tmp_path, f"mqtt://127.0.0.1:{free_port()}", {"fan": simulated(0)}).config
    report = subprocess.check_output([sys.executable, "-c", script, config], text=True)
    assert re.search("ok   runtime tensorrt: .* in tensorrt-fp16", report)
    assert re.search("note runtime cuda: .*only cores 0-7 of 0-11", report)
    assert re.search("ok   runtime cpu: .* in numpy-cpu", report)
    assert "ok   asset fan" in report


def test_numpy_gives_the_known_answers_of_every_stored_head(built_in):
    bundles = [built_in.bundle, *map(read_bundle, STORED.glob("*/site.gwm"))]
    networks = [network for bundle in bundles for network in bundle.networks.values()]
    assert len(networks) >= 5
    for one in networks:
        answers = NumpyRuntime(one.onnx).predict(one.known_inputs)
        np.testing.assert_allclose(answers, one.known_outputs, rtol=1e-4, atol=1e-4)


def test_numpy_rejects_a_damaged_graph_or_runs_it(network):
    rng, rejected = np.random.default_rng(0), 0
    for place in rng.integers(0, 600, 300):
        damaged = bytearray(network.onnx)
        damaged[place] = rng.integers(256)
        try:
            NumpyRuntime(bytes(damaged)).predict(network.known_inputs)
        except ModelRejectedError:
            rejected += 1
    assert rejected > 100
