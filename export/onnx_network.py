"""From a PyTorch module to an ONNX graph that is shown to agree with it."""

import copy
import io
import warnings

import numpy as np
import onnx
import torch

from agent.runtimes.contract import Network
from agent.runtimes.onnx_runtime import OnnxRuntime
from firmware_bridge.errors import ModelRejectedError
from firmware_bridge.samples import Floats

_ROWS_COMPARED = 512
# A bundle keeps about this many input values with their answers, in 2 to 32 rows.
_KNOWN_ANSWER_VALUES = 8192

OPSET = 17
IR_VERSION = 8

# A deliberately short list: each is supported without restrictions that our graphs could meet.
TENSORRT_OPERATORS = frozenset(
    {
        *("Add", "Sub", "Mul", "Div", "Neg", "Pow", "Sqrt", "Exp", "Log", "Abs", "Min", "Max"),
        *("Relu", "Sigmoid", "Tanh", "Softmax", "Clip"),
        *("Gemm", "MatMul", "Conv", "BatchNormalization"),
        *("ReduceMax", "ReduceMean", "ReduceSum", "ReduceL2"),
        *("Concat", "Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
        *("Cast", "Constant", "Gather", "Identity", "Shape"),
    }
)


def export_network(module: torch.nn.Module, examples: Floats) -> Network:
    """`examples` are real inputs, (rows, inputs). Raises ModelRejectedError."""
    module = copy.deepcopy(module).cpu().eval()
    # Bundles store known inputs in half precision, so the answers must be for those values.
    inputs = _spread(examples, _ROWS_COMPARED).astype(np.float16).astype(np.float32)
    with torch.no_grad():
        expected = module(torch.from_numpy(inputs)).numpy()
    graph = _to_onnx(module, torch.from_numpy(inputs[:2]))
    if not np.allclose(OnnxRuntime(graph).predict(inputs), expected, rtol=1e-3, atol=1e-3):
        raise ModelRejectedError("the exported network disagrees with PyTorch")
    kept = int(np.clip(_KNOWN_ANSWER_VALUES // inputs.shape[1], 2, 32))
    return Network(graph, _spread(inputs, kept), _spread(expected, kept))


def _spread(rows: Floats, most: int) -> Floats:
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)])


def _to_onnx(module: torch.nn.Module, example: torch.Tensor) -> bytes:
    exported = io.BytesIO()
    with warnings.catch_warnings():
        # PyTorch prefers its newer exporter, whose lowest opset is 18.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module,
            (example,),
            exported,  # type: ignore[arg-type]
            input_names=["features"],
            output_names=["scores"],
            dynamic_axes={"features": {0: "rows"}, "scores": {0: "rows"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(exported.getvalue())
    model.ir_version = IR_VERSION
    onnx.checker.check_model(model, full_check=True)
    require_tensorrt_support(model)
    return bytes(model.SerializeToString())


def require_tensorrt_support(model: onnx.ModelProto) -> None:
    """Raises ModelRejectedError, naming the operators outside the list."""
    foreign = {
        f"{node.domain}.{node.op_type}".lstrip(".")
        for node in model.graph.node
        if node.domain or node.op_type not in TENSORRT_OPERATORS
    }
    if foreign:
        raise ModelRejectedError(
            f"the network uses {', '.join(sorted(foreign))}, outside the TensorRT 10.3 list"
        )
