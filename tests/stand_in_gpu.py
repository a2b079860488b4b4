"""TensorRT and cuda-python with no GPU: real memory, queued streams, and documented failures."""

import ctypes
import enum
import json
import threading
from types import SimpleNamespace

import numpy as np

from agent.runtimes.numpy_runtime import NumpyRuntime
from agent.runtimes.onnx_graph import _Message

Status = enum.IntEnum(
    "Status", {"cudaSuccess": 0, "cudaErrorMemoryAllocation": 2, "cudaErrorLaunchFailure": 719}
)
Copy = enum.IntEnum("Copy", ["cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost"])
Mode = enum.Enum("Mode", ["INPUT", "OUTPUT"])


def input_width(graph):
    part = _Message(graph)
    for field in (7, 11, 2, 1, 2):  # the graph, its input, and that one's type, tensor and shape
        part = part.parts(field)[0]
    return part.parts(1)[1].integers(1)[0]


class StandInCuda:
    cudaError_t = Status
    cudaMemcpyKind = Copy

    def __init__(self):
        self.memory = {"host": {}, "device": {}}
        self.streams = {}
        self.allocations = 0
        self.failing = None
        self.gpu_name = b"Orin"

    def cudaGetDeviceProperties(self, device):
        assert device == 0
        return Status.cudaSuccess, SimpleNamespace(name=self.gpu_name, major=8, minor=7)

    def _allocate(self, side, size):
        if self.failing == side:
            return Status.cudaErrorMemoryAllocation, None
        block = np.full(size // 4, np.nan, np.float32)
        self.memory[side][block.ctypes.data] = block
        self.allocations += 1
        return Status.cudaSuccess, block.ctypes.data

    def cudaMalloc(self, size):
        return self._allocate("device", size)

    def cudaMallocHost(self, size):
        return self._allocate("host", size)

    def cudaFree(self, address):
        del self.memory["device"][address]

    def cudaFreeHost(self, address):
        del self.memory["host"][address]

    def cudaStreamCreate(self):
        self.allocations += 1
        self.streams[self.allocations] = []
        return Status.cudaSuccess, self.allocations

    def cudaStreamDestroy(self, stream):
        del self.streams[stream]

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        sides = ("device", "host") if kind is Copy.cudaMemcpyHostToDevice else ("host", "device")
        for side, address in zip(sides, (target, source), strict=True):
            assert size <= self.memory[side][address].nbytes
        self.streams[stream].append(lambda: ctypes.memmove(target, source, size))
        return (Status.cudaSuccess,)

    def cudaStreamSynchronize(self, stream):
        if self.failing == "launch":
            return (Status.cudaErrorLaunchFailure,)
        while self.streams[stream]:
            self.streams[stream].pop(0)()
        return (Status.cudaSuccess,)


class StandInTensorRt:
    """Stands for the module. A plan holds the ONNX graph, which NumPy executes."""

    TensorIOMode = Mode
    MemoryPoolType = enum.Enum("MemoryPoolType", ["WORKSPACE"])
    NetworkDefinitionCreationFlag = enum.IntEnum("Creation", {"STRONGLY_TYPED": 1})

    def __init__(self, cuda, version):
        self.__version__ = version
        self.cuda = cuda
        self.BuilderFlag = enum.Enum(
            "BuilderFlag", ["TF32", "FP16"][: 1 + version.startswith("10")]
        )
        self.Logger = type("Logger", (), {"ERROR": 1, "__init__": self._new_logger})
        self.loggers = self.builds = 0
        self.half_error = 0.001
        self.build_fails = self.plans_are_stale = False
        self.may_build = threading.Event()
        self.may_build.set()

    def _new_logger(self, _severity):
        self.loggers += 1
        assert self.loggers == 1

    def Builder(self, _logger):
        return SimpleNamespace(
            create_network=lambda flags: SimpleNamespace(strongly_typed=bool(flags & 2)),
            create_builder_config=_Config,
            create_optimization_profile=_Profile,
            build_serialized_network=self._build,
        )

    def OnnxParser(self, network, _logger):
        def parse(graph):
            try:
                width = input_width(graph)
            except (ValueError, LookupError):
                return False
            network.graph = graph
            network.get_input = lambda _n: SimpleNamespace(name="features", shape=(-1, width))
            return True

        return SimpleNamespace(parse=parse, num_errors=1, get_error=lambda _n: "not ONNX")

    def _build(self, network, config):
        self.may_build.wait()
        self.builds += 1
        half = "FP16" in config.flags
        if self.build_fails or not config.profiles or (half and network.strongly_typed):
            return None
        self.plans_are_stale = False
        header = {"half": half, "shapes": config.profiles[0].shapes}
        return memoryview(json.dumps(header).encode() + b"\n" + network.graph)

    def Runtime(self, _logger):
        def deserialize(plan):
            header, graph = bytes(plan).split(b"\n", 1)
            return None if self.plans_are_stale else _Engine(self, graph, **json.loads(header))

        return SimpleNamespace(deserialize_cuda_engine=deserialize)


class _Config:
    def __init__(self):
        self.flags, self.profiles = {"TF32"}, []
        self.add_optimization_profile = self.profiles.append
        self.set_flag = lambda flag: self.flags.add(flag.name)
        self.clear_flag = lambda flag: self.flags.discard(flag.name)
        self.set_memory_pool_limit = lambda _pool, _size: None


class _Profile:
    def set_shape(self, name, least, usual, most):
        assert name == "features"
        assert least <= usual <= most
        self.shapes = least, most


class _Engine:
    """It is its own execution context."""

    num_io_tensors = 2

    def __init__(self, trt, graph, half, shapes):
        self._trt, self._runtime, self._half = trt, NumpyRuntime(graph), half
        self._least, self._most = map(tuple, shapes)
        self._outputs = self._runtime.predict(np.zeros(self._least, np.float32)).shape[1]
        self._rows, self._addresses = -1, {}

    def get_tensor_name(self, index):
        return ("scores", "features")[index]

    def get_tensor_mode(self, name):
        return Mode.INPUT if name == "features" else Mode.OUTPUT

    def get_tensor_shape(self, name):
        return self._rows, self._most[1] if name == "features" else self._outputs

    def create_execution_context(self):
        return self

    def set_input_shape(self, name, shape):
        self._rows = shape[0]
        return name == "features" and self._least <= shape <= self._most

    def set_tensor_address(self, name, address):
        self._addresses[name] = self._trt.cuda.memory["device"][address]
        return True

    def execute_async_v3(self, stream):
        if self._rows < 1 or len(self._addresses) < 2:
            return False
        rows, source, target = self._rows, self._addresses["features"], self._addresses["scores"]

        def run():
            scores = self._runtime.predict(source.reshape(-1, self._most[1])[:rows]).ravel()
            target[: len(scores)] = scores + self._half * self._trt.half_error

        self._trt.cuda.streams[stream].append(run)
        return True
