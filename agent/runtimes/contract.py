"""What every back end provides, and the check that it must pass before it serves."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from firmware_bridge.errors import ModelRejectedError
from firmware_bridge.samples import Floats

# In logits: enough for half precision, and too little to change a verdict that was not a toss-up.
_KNOWN_ANSWER_TOLERANCE = 0.02


@dataclass(frozen=True)
class Network:
    """An ONNX graph from (rows, inputs) to (rows, outputs), with answers that it must give."""

    onnx: bytes
    known_inputs: Floats
    known_outputs: Floats


class Runtime(Protocol):
    name: str

    def predict(self, rows: Floats) -> Floats:
        """Map (rows, inputs) to (rows, outputs); the caller owns the result.

        Raises ModelRejectedError.
        """


class Backend(Protocol):
    def open(self, network: Network) -> Runtime:
        """A runtime that gives the network's known answers. Raises ModelRejectedError."""


def checked(runtime: Runtime, network: Network) -> Runtime:
    """The same runtime. Raises ModelRejectedError unless it gives the known answers."""
    answers = runtime.predict(network.known_inputs)
    if answers.shape != network.known_outputs.shape or not np.allclose(
        answers, network.known_outputs, rtol=0.01, atol=_KNOWN_ANSWER_TOLERANCE
    ):
        raise ModelRejectedError(f"{runtime.name} does not give the known answers")
    return runtime
