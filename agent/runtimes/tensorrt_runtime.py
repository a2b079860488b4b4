"""Building TensorRT engines from ONNX, keeping them on disk and running them (10.3 to 11)."""

import ctypes
import hashlib
import logging
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from agent.runtimes.contract import Network, Runtime, checked
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError, ModelRejectedError
from firmware_bridge.samples import Floats

_log = logging.getLogger(__name__)

_OLDEST_VERSION = (10, 3)
MOST_ROWS = 256
_USUAL_ROWS = 8
_WORKSPACE_BYTES = 256 * 2**20
# The limit is a size and not a count, so that a device with many models can keep all their engines.
_CACHE_BYTES = 256 * 2**20
_DIGEST_BYTES = 32

# Each model is opened on a thread of its own. Builds side by side would each take their own
# workspace from a Jetson's shared memory, and would spoil the timings by which kernels are chosen.
_ONE_AT_A_TIME = threading.Lock()


def _import_failure(title: str, package: str, error: Exception, remedy: str) -> ModelRejectedError:
    """`remedy` is for a package that is not there at all."""
    if isinstance(error, ModuleNotFoundError) and (error.name or "").split(".")[0] == package:
        return ModelRejectedError(f"{title} is missing; {remedy}")
    # JetPack 6 can leave this library out, though TensorRT needs it even with no DLA in use.
    lacking = "nvidia-l4t-dla-compiler" if "libnvdla_compiler" in str(error) else "nvidia-jetpack"
    return ModelRejectedError(
        f"{title} is there but does not load: {error}; on a Jetson, run sudo apt install {lacking}"
    )


class Cuda:
    """The few CUDA calls that TensorRT needs. Every method raises ModelRejectedError."""

    def __init__(self) -> None:
        try:
            from cuda.bindings import runtime
        except ImportError as error:
            remedy = "install the release that matches this device's CUDA"
            raise _import_failure("cuda-python", "cuda", error, remedy) from error
        self._runtime = runtime
        properties = self.call("cudaGetDeviceProperties", 0)
        name = properties.name.partition(b"\0")[0].decode(errors="replace")  # a C array
        self.gpu = f"{name} sm{properties.major}{properties.minor}"

    def call(self, name: str, *arguments: object) -> Any:
        try:
            status, *results = getattr(self._runtime, name)(*arguments)
        except RuntimeError as error:  # the driver's library is not there
            raise ModelRejectedError(f"{name} failed: {error}") from error
        if status != self._runtime.cudaError_t.cudaSuccess:
            raise ModelRejectedError(f"{name} failed: {status.name}")
        return results[0] if results else None

    def copy(self, buffer: "MirroredBuffer", rows: int, to_device: bool, stream: object) -> None:
        kinds = self._runtime.cudaMemcpyKind
        host, device = buffer.host.ctypes.data, buffer.device_address
        ends = (device, host) if to_device else (host, device)
        kind = kinds.cudaMemcpyHostToDevice if to_device else kinds.cudaMemcpyDeviceToHost
        self.call("cudaMemcpyAsync", *ends, buffer.host[:rows].nbytes, kind, stream)

    def release(self, name: str, handle: object) -> None:
        """Never raises: after a GPU error, freeing fails too."""
        getattr(self._runtime, name)(handle)


class MirroredBuffer:
    """A float32 matrix in pinned host memory, and as much on the GPU; `resources` frees both."""

    def __init__(self, cuda: Cuda, shape: tuple[int, int], resources: ExitStack) -> None:
        count = shape[0] * shape[1]
        host_address = int(cuda.call("cudaMallocHost", 4 * count))
        resources.callback(cuda.release, "cudaFreeHost", host_address)
        self.device_address = int(cuda.call("cudaMalloc", 4 * count))
        resources.callback(cuda.release, "cudaFree", self.device_address)
        memory = (ctypes.c_float * count).from_address(host_address)
        self.host: Floats = np.ctypeslib.as_array(memory).reshape(shape)


class TensorRtBackend:
    def __init__(self, cache_folder: Path) -> None:
        """Raises ModelRejectedError unless TensorRT, cuda-python and a GPU are all there."""
        try:
            import tensorrt
        except (ImportError, OSError) as error:
            remedy = "on a Jetson, make the venv with --system-site-packages"
            raise _import_failure("TensorRT", "tensorrt", error, remedy) from error
        version = tensorrt.__version__
        if tuple(map(int, version.split(".")[:2])) < _OLDEST_VERSION:
            raise ModelRejectedError(f"TensorRT {version} is too old; JetPack 6.1 brings 10.3")
        self._trt, self._cuda = tensorrt, Cuda()
        self._cache = EngineCache(cache_folder, f"{version} {self._cuda.gpu}")

    def open(self, network: Network) -> Runtime:
        """Takes up to minutes where it has to build, but does not hold the GIL meanwhile."""
        with _ONE_AT_A_TIME:
            try:
                return self._load_or_build(network)
            # Where CUDA does not start, a constructor gives null, which pybind11 raises as a
            # TypeError. A C++ exception arrives as one of the others.
            except (TypeError, RuntimeError, ValueError, MemoryError) as error:
                raise ModelRejectedError(f"TensorRT failed: {error}") from error

    def _load_or_build(self, network: Network) -> Runtime:
        """Half precision is preferred, as long as it gives the known answers."""
        precisions = (True, False) if has_half_precision(self._trt) else (False,)
        for half in precisions:
            if plan := self._cache.load(network.onnx, half):
                with suppress(ModelRejectedError):  # stale, so it is built again
                    return self._start(plan, network, half)
        if True in precisions:
            with suppress(ModelRejectedError):
                return self._build(network, half=True)
        return self._build(network, half=False)

    def _build(self, network: Network, half: bool) -> Runtime:
        plan = build_engine(self._trt, network.onnx, half)
        runtime = self._start(plan, network, half)
        self._cache.store(network.onnx, half, plan)
        return runtime

    def _start(self, plan: bytes, network: Network, half: bool) -> Runtime:
        name = f"tensorrt-fp{16 if half else 32}"
        return checked(TensorRtRuntime(self._trt, self._cuda, plan, name), network)


class TensorRtRuntime:
    """Buffers and stream are allocated once, and freed with this object."""

    def __init__(self, trt: Any, cuda: Cuda, plan: bytes, name: str) -> None:
        self.name = name
        self._cuda = cuda
        self._runtime = trt.Runtime(logger_of(trt))
        self._engine = _require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._context = _require(self._engine.create_execution_context(), "create a context")
        resources = ExitStack()
        # At exit, a daemon thread may still be writing to the buffers, so they are left alone.
        weakref.finalize(self, resources.close).atexit = False
        self._stream = cuda.call("cudaStreamCreate")
        resources.callback(cuda.release, "cudaStreamDestroy", self._stream)
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        by_mode = {self._engine.get_tensor_mode(tensor): tensor for tensor in names}
        self._input_name = by_mode[trt.TensorIOMode.INPUT]
        self._set_rows(MOST_ROWS)
        self._input = self._bind(self._input_name, resources)
        self._output = self._bind(by_mode[trt.TensorIOMode.OUTPUT], resources)

    def predict(self, rows: Floats) -> Floats:
        if rows.shape[1:] != (wanted := self._input.host.shape[1:]):
            raise ModelRejectedError(f"it takes rows of shape {wanted}, not {rows.shape[1:]}")
        outputs = np.empty((len(rows), self._output.host.shape[1]), np.float32)
        for start in range(0, len(rows), MOST_ROWS):
            batch = rows[start : start + MOST_ROWS]
            self._input.host[: len(batch)] = batch
            self._set_rows(len(batch))
            self._cuda.copy(self._input, len(batch), True, self._stream)
            _require(self._context.execute_async_v3(int(self._stream)), "run the engine")
            self._cuda.copy(self._output, len(batch), False, self._stream)
            self._cuda.call("cudaStreamSynchronize", self._stream)
            outputs[start : start + MOST_ROWS] = self._output.host[: len(batch)]
        return outputs

    def _set_rows(self, rows: int) -> None:
        shape = (rows, self._engine.get_tensor_shape(self._input_name)[1])
        _require(self._context.set_input_shape(self._input_name, shape), "set the input's shape")

    def _bind(self, tensor: str, resources: ExitStack) -> MirroredBuffer:
        rows, width = self._context.get_tensor_shape(tensor)
        buffer = MirroredBuffer(self._cuda, (rows, width), resources)
        _require(self._context.set_tensor_address(tensor, buffer.device_address), "bind a buffer")
        return buffer


def _require(result: Any, action: str) -> Any:
    """TensorRT reports failure as None or False, and does not raise."""
    if result is None or result is False:
        raise ModelRejectedError(f"TensorRT could not {action}")
    return result


@cache
def logger_of(trt: Any) -> Any:
    """TensorRT takes one logger per process, and ignores any other."""
    return trt.Logger(trt.Logger.ERROR)


def has_half_precision(trt: Any) -> bool:
    """From version 11 on, precision has to be in the graph, and ours is float32."""
    return hasattr(trt.BuilderFlag, "FP16")


def build_engine(
    trt: Any, graph: bytes, half: bool, configure: Callable[[Any], object] = lambda _: None
) -> bytes:
    """Raises ModelRejectedError with TensorRT's reasons."""
    builder = trt.Builder(logger_of(trt))
    # The FP16 flag is allowed only where the builder may choose the types itself.
    flags = 0 if half else 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, logger_of(trt))
    if not parser.parse(graph):
        reasons = "; ".join(str(parser.get_error(n)) for n in range(parser.num_errors))
        raise ModelRejectedError(f"TensorRT cannot parse it: {reasons}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if half:
        config.set_flag(trt.BuilderFlag.FP16)
    else:
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and no more exact than FP16
    tensor, profile = network.get_input(0), builder.create_optimization_profile()
    shapes = [(rows, tensor.shape[1]) for rows in (1, _USUAL_ROWS, MOST_ROWS)]
    profile.set_shape(tensor.name, *shapes)
    config.add_optimization_profile(profile)
    configure(config)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ModelRejectedError("TensorRT could not build an engine")
    return bytes(plan)


class EngineCache:
    """TensorRT does not check an engine for damage, so each is stored behind its digest."""

    def __init__(self, folder: Path, platform: str) -> None:
        """`platform` names the TensorRT version and the GPU."""
        self._folder = folder
        self._platform = platform

    def load(self, graph: bytes, half: bool) -> bytes | None:
        path = self._path(graph, half)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        digest, plan = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(plan).digest() != digest:
            return None
        with suppress(OSError):  # a disk that has turned read-only still gives its engines
            path.touch()
        return plan

    def store(self, graph: bytes, half: bool, plan: bytes) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._drop_least_used(keep_bytes=_CACHE_BYTES - len(plan))
            write_atomically(self._path(graph, half), hashlib.sha256(plan).digest() + plan)
        except (OSError, InputError) as error:
            _log.warning("cannot keep the TensorRT engine for the next start: %s", error)

    def _drop_least_used(self, keep_bytes: int) -> None:
        files = self._folder.glob("*.engine")
        for path in sorted(files, key=lambda path: path.stat().st_mtime, reverse=True):
            keep_bytes -= path.stat().st_size
            if keep_bytes < 0:
                path.unlink()

    def _path(self, graph: bytes, half: bool) -> Path:
        key = hashlib.sha256(graph + f"{self._platform} {half} {MOST_ROWS}".encode()).hexdigest()
        return self._folder / f"{key[:32]}.engine"
