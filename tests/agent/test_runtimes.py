import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from agent.features.window import Features
from agent.models.served_model import ServedModel
from agent.runtimes.onnx_runtime import OnnxBackend, OnnxRuntime
from agent.runtimes.selection import Accelerators
from agent.runtimes.tensorrt_runtime import Cuda, TensorRtBackend
from firmware_bridge.errors import InputError, ModelRejectedError
from tests.machines import GEARBOX, RATE_HZ, RPM, Machine
from tests.processes import wait_for
from tests.stand_in_gpu import StandInCuda, StandInTensorRt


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
    [(None, "onnxruntime-cpu"), ("10.3.0", "tensorrt-fp16"), ("11.4.0.106", "tensorrt-fp32")],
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
        backend.open(type(network)(b"not ONNX", network.known_inputs, network.known_outputs))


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

    assert state() == ("onnxruntime-cpu", "until tensorrt is ready")
    trt.may_build.set()
    wait_for(lambda: "known answers" in served.reason)
    assert state()[0] == "tensorrt-fp16"
    trt.cuda.failing = "launch"
    runtime, reason = state()
    assert runtime == "onnxruntime-cpu"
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
        with pytest.raises(ModelRejectedError, match="CUDA"):
            OnnxRuntime(network.onnx, "cuda")
    else:
        pytest.skip("this ONNX Runtime has CUDA")


def test_the_real_cuda_python_has_every_call_that_the_stand_in_has():
    runtime = pytest.importorskip("cuda.bindings.runtime")
    assert all(hasattr(runtime, name) for name in vars(StandInCuda) if name.startswith("cuda"))
    if runtime.cudaGetDeviceCount()[0]:
        with pytest.raises(ModelRejectedError, match="cudaGetDeviceProperties failed: cudaError"):
            Cuda()
