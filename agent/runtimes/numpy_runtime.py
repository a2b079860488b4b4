"""Running an ONNX graph with NumPy alone, on devices where ONNX Runtime cannot be loaded.

It has every operator that a bundle may be exported with, as opset 17 defines it. A function takes
the node's inputs in order, and its attributes by name.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from agent.runtimes.onnx_graph import ELEMENT_TYPES, Node, read_graph
from firmware_bridge.errors import ModelRejectedError
from firmware_bridge.samples import Floats

Tensor = NDArray[Any]


class NumpyRuntime:
    name = "numpy-cpu"

    def __init__(self, graph: bytes) -> None:
        try:
            self._graph = read_graph(graph)
        except (ValueError, LookupError) as error:
            raise ModelRejectedError(f"it does not run in {self.name}: {error!r}") from error
        if unknown := {node.operator for node in self._graph.nodes} - OPERATORS.keys():
            raise ModelRejectedError(f"{self.name} has no operator {', '.join(sorted(unknown))}")
        self._steps = [(_function_of(node), node) for node in self._graph.nodes]

    def predict(self, rows: Floats) -> Floats:
        # An optional input that is left out has an empty name.
        values: dict[str, Any] = {**self._graph.weights, self._graph.input: rows, "": None}
        try:
            with np.errstate(all="ignore"):  # the model reports non-finite output
                for function, node in self._steps:
                    result = function(*(values[name] for name in node.inputs))
                    results = result if isinstance(result, list) else [result]
                    values.update(zip(node.outputs, results, strict=True))
            return np.array(values[self._graph.output], np.float32)
        except (ValueError, LookupError, TypeError, ArithmeticError, MemoryError) as error:
            raise ModelRejectedError(f"it does not run in {self.name}: {error!r}") from error


def _function_of(node: Node) -> Callable[..., Any]:
    parts = {"parts": len(node.outputs)} if node.operator == "Split" else {}
    return partial(OPERATORS[node.operator], **node.attributes, **parts)


def _divide(a: Tensor, b: Tensor) -> Any:
    return (a / b).astype(a.dtype, copy=False)


def _softmax(x: Tensor, axis: int = -1) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **given: float) -> Any:
    product = (a.T if given.get("transA") else a) @ (b.T if given.get("transB") else b)
    return given.get("alpha", 1) * product + (0 if c is None else given.get("beta", 1) * c)


def _convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    dilations: list[int],
    group: int,
    kernel_shape: list[int],
    pads: list[int],
    strides: list[int],
) -> Any:
    rank = len(kernel_shape)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(size - 1) * step + 1 for size, step in zip(kernel_shape, dilations, strict=True)]
    patches: Any = sliding_window_view(padded, spans, tuple(range(2, 2 + rank)))
    patches = patches[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    summed = (1, *range(-rank, 0))
    groups = zip(np.split(patches, group, 1), np.split(weights, group), strict=True)
    result = np.concatenate([np.tensordot(p, w, (summed, summed)) for p, w in groups], -1)
    return np.moveaxis(result if bias is None else result + bias, -1, 1)


def _normalise(x: Tensor, *by_channel: Tensor, epsilon: float = 1e-5, **_training: float) -> Any:
    scale, bias, mean, variance = (v.reshape(-1, *[1] * (x.ndim - 2)) for v in by_channel)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def _reduce(how: Callable[..., Any], x: Tensor, axes: Any = None, keepdims: int = 1) -> Any:
    return how(x, axis=None if axes is None else tuple(axes), keepdims=bool(keepdims))


def _length(x: Tensor, **over: Any) -> Any:
    return np.sqrt(np.sum(x * x, **over))


def _reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[n] for n, size in enumerate(shape)])


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None) -> Tensor:
    cuts = [slice(None)] * x.ndim
    for n, axis in enumerate(range(len(starts)) if axes is None else axes):
        cuts[axis] = slice(starts[n], ends[n], None if steps is None else steps[n])
    return x[tuple(cuts)]


def _split(x: Tensor, sizes: Tensor | None = None, *, parts: int, axis: int = 0) -> list[Tensor]:
    return np.split(x, parts if sizes is None else np.cumsum(sizes)[:-1], axis)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "BatchNormalization": _normalise,
    "Cast": lambda x, to: x.astype(ELEMENT_TYPES[to]),
    "Clip": lambda x, low=None, high=None: np.clip(x, low, high),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Constant": lambda value: value,
    "Conv": _convolve,
    "Div": _divide,
    "Exp": np.exp,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Gemm": _gemm,
    "Identity": lambda x: x,
    "Log": np.log,
    "MatMul": np.matmul,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": lambda x, exponent: np.power(x, exponent).astype(x.dtype, copy=False),
    "ReduceL2": partial(_reduce, _length),
    "ReduceMax": partial(_reduce, np.max),
    "ReduceMean": partial(_reduce, np.mean),
    "ReduceSum": partial(_reduce, np.sum),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(axes)),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}
