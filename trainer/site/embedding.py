"""The layer before a bundled student's scores, for a map of how it sees windows."""

import numpy as np
import onnx
from onnx.utils import Extractor

from agent.runtimes.onnx_runtime import OnnxRuntime
from firmware_bridge.samples import Floats

_LAST_WEIGHTS = "student.head.2.weight"


def embed(site_graph: bytes, vectors: Floats) -> Floats:
    """Map (windows, inputs) to (windows, the student's width)."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(site_graph))
    last_layer = next(node for node in model.graph.node if _LAST_WEIGHTS in node.input)
    cut = Extractor(model).extract_model([model.graph.input[0].name], [last_layer.input[0]])
    return OnnxRuntime(cut.SerializeToString()).predict(np.ascontiguousarray(vectors))
