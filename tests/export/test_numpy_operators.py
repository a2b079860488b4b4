import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from agent.runtimes.numpy_runtime import OPERATORS, NumpyRuntime
from agent.runtimes.onnx_runtime import OnnxRuntime
from export.onnx_network import IR_VERSION, OPSET, TENSORRT_OPERATORS


def values(*shape):
    return np.random.default_rng(shape).uniform(0.5, 2, shape).astype(np.float32)


X = values(3, 4, 10) - 1
CONVOLUTION = {"dilations": [2], "group": 2, "kernel_shape": [3], "pads": [1, 2], "strides": [3]}
CASES = [
    *((name, [X], {}) for name in ("Abs", "Exp", "Identity", "Neg", "Relu", "Sigmoid", "Tanh")),
    *((name, [X + 1], {}) for name in ("Log", "Sqrt", "Softmax", "Transpose", "Flatten", "Split")),
    *(
        (name, [X + 1, values(10)], {})
        for name in ("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max")
    ),
    *((name, [X], {"axes": [-1, 1]}) for name in ("ReduceL2", "ReduceMax", "ReduceMean")),
    ("ReduceSum", [X, [1]], {"keepdims": 0}),
    ("BatchNormalization", [X, *values(4, 4)], {"epsilon": 0.1, "momentum": 0.9}),
    ("Cast", [5 * X], {"to": TensorProto.INT64}),
    ("Clip", [X, None, np.float32(0.2)], {}),
    ("Concat", [X, X], {"axis": -1}),
    ("Constant", [], {"value": helper.make_tensor("", TensorProto.FLOAT, [2], [1.5, -2])}),
    ("Conv", [X, values(6, 2, 3), values(6)], CONVOLUTION),
    ("Div", [[7, -7], [2, 2]], {}),
    ("Flatten", [X], {"axis": -1}),
    ("Gather", [X, [-1, 0]], {"axis": 2}),
    ("Gemm", [X[0], values(5, 10), values(5)], {"transB": 1, "alpha": 2.0, "beta": 0.5}),
    ("MatMul", [X, values(10, 2)], {}),
    ("Reshape", [X, [0, -1, 5]], {}),
    ("Shape", [X], {"start": 1}),
    ("Slice", [X, [-2, 1], [-(2**63) + 1, 2**63 - 1], [2, 0], [-3, 1]], {}),
    ("Split", [X, [10]], {"axis": 2}),
    ("Squeeze", [X[:1, :1], [1]], {}),
    ("Transpose", [X], {"perm": [0, 2, 1]}),
    ("Unsqueeze", [X, [0, -1]], {}),
]


def test_every_operator_that_may_be_exported_runs_in_numpy_and_is_compared():
    assert TENSORRT_OPERATORS == OPERATORS.keys() == {name for name, *_ in CASES}


@pytest.mark.parametrize(("name", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_numpy_agrees_with_onnx_runtime(name, inputs, attributes):
    names = ["" if value is None else f"input{n}" for n, value in enumerate(inputs)]
    weights = [numpy_helper.from_array(np.array(v), n) for n, v in zip(names, inputs) if n]  # noqa: B905
    nodes = [
        helper.make_node(name, names, ["result"], **attributes),
        helper.make_node("Cast", ["result"], ["scores"], to=TensorProto.FLOAT),
    ]
    ends = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ("x", "scores"))
    graph = helper.make_model(
        helper.make_graph(nodes, name, *ends, weights),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    ).SerializeToString()
    np.testing.assert_allclose(
        NumpyRuntime(graph).predict(X), OnnxRuntime(graph).predict(X), 1e-5, 1e-6, strict=True
    )
