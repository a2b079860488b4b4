"""ONNX Runtime, on the CPU or through its CUDA provider, wherever it is safe to load."""

import os
import platform
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType

from agent.runtimes.contract import Network, Runtime, checked
from agent.runtimes.numpy_runtime import NumpyRuntime
from firmware_bridge.errors import ModelRejectedError
from firmware_bridge.samples import Floats

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_LOG_ONLY_FATAL = 4
_CORES = Path("/sys/devices/system/cpu")
# 1.24 has the fault that `why_unsafe` describes. This is the first release seen to be free of it.
_FIRST_SAFE_VERSION = (1, 32)


@cache
def why_unsafe() -> str | None:
    """As it loads on ARM, ONNX Runtime writes past the end of a list if any core is offline.

    Some builds abort at once and others damage the heap, so trying it out would prove nothing.
    """
    if platform.machine() != "aarch64":
        return None
    builds = (*distributions(name="onnxruntime"), *distributions(name="onnxruntime-gpu"))
    oldest = min((tuple(map(int, one.version.split(".")[:2])) for one in builds), default=(0,))
    if oldest >= _FIRST_SAFE_VERSION:
        return None
    try:
        online, present = ((_CORES / name).read_text().strip() for name in ("online", "present"))
    except OSError:
        return f"this ONNX Runtime can crash where {_CORES} cannot be read"
    if online == present:
        return None
    return f"this ONNX Runtime crashes while only cores {online} of {present} are online"


def _library() -> ModuleType:
    if reason := why_unsafe():
        raise ModelRejectedError(f"{reason}; use runtime tensorrt or cpu")
    # Official builds report to Microsoft unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelRejectedError(
            f"ONNX Runtime does not load: {error}; install onnxruntime again, or numpy<2 beside a "
            "Jetson build of onnxruntime-gpu"
        ) from error
    library: ModuleType = onnxruntime
    return library


class OnnxBackend:
    """On the CPU, NumPy runs the graph wherever ONNX Runtime is unsafe."""

    def __init__(self, device: str = "cpu") -> None:
        """Raises ModelRejectedError if this build of ONNX Runtime lacks the provider."""
        self._device = device
        if device != "cpu" and _PROVIDERS[device] not in _library().get_available_providers():
            raise ModelRejectedError("this ONNX Runtime has no CUDA; install onnxruntime-gpu")

    def open(self, network: Network) -> Runtime:
        if why_unsafe():
            return checked(NumpyRuntime(network.onnx), network)
        return checked(OnnxRuntime(network.onnx, self._device), network)


class OnnxRuntime:
    def __init__(self, graph: bytes, device: str = "cpu") -> None:
        self.name = f"onnxruntime-{device}"
        library, provider = _library(), _PROVIDERS[device]
        options = library.SessionOptions()
        # Further threads would spin between windows, and cost more than these networks do.
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ONLY_FATAL
        try:
            self._session = library.InferenceSession(graph, options, [provider], enable_fallback=0)
            self._input = self._session.get_inputs()[0].name
            self._outputs = [self._session.get_outputs()[0].name]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ModelRejectedError(f"it does not run in {self.name}: {error}") from error
        # A provider that fails to load gets only a warning, and the CPU takes its place.
        if self._session.get_providers()[0] != provider:
            raise ModelRejectedError(f"{provider} did not start; check CUDA and cuDNN")
        self._session.disable_fallback()

    def predict(self, rows: Floats) -> Floats:
        try:
            outputs: Floats = self._session.run(self._outputs, {self._input: rows})[0]
        except Exception as error:
            raise ModelRejectedError(f"it does not run in {self.name}: {error}") from error
        return outputs
