import numpy as np
import onnx
import pytest
import torch

from export.onnx_network import export_network, require_tensorrt_support
from firmware_bridge.errors import ModelRejectedError


def test_bundles_hold_opset_17_ir_8_graphs_for_tensorrt(site):
    for network in site.model.bundle.networks.values():
        model = onnx.load_from_string(network.onnx)
        assert (model.ir_version, [opset.version for opset in model.opset_import]) == (8, [17])
        assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "rows"
        require_tensorrt_support(model)
    assert site.path.stat().st_size <= 250_000


class Forward(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows):
        return self.function(rows)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda rows: torch.det(rows.reshape(-1, 2, 2))[:, None], "Det"),
        (lambda rows: rows + float(torch.jit.is_tracing()), "disagrees with PyTorch"),
    ],
)
def test_an_unsupported_or_unfaithful_export_is_refused(function, cause):
    with pytest.raises(ModelRejectedError, match=cause):
        export_network(Forward(function), np.ones((4, 4), np.float32))
