"""TensorRT-RTX builds with no GPU. It accepts more than 10.3 does, hence the operator list."""

import pytest

from agent.runtimes.tensorrt_runtime import build_engine
from firmware_bridge.errors import ModelRejectedError

trt = pytest.importorskip("tensorrt_rtx_bindings")


def for_some_gpu(config):
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)


def test_the_real_builder_accepts_every_exported_network(site):
    for network in site.model.bundle.networks.values():
        assert len(build_engine(trt, network.onnx, False, for_some_gpu)) > len(network.onnx) / 2


def test_the_real_parser_gives_its_reasons():
    with pytest.raises(ModelRejectedError, match=r"cannot parse it: .+"):
        build_engine(trt, b"not ONNX", False, for_some_gpu)
