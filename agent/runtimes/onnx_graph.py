"""Reading an ONNX graph's nodes and weights, without the large `onnx` package.

The numbers are those of the fields in onnx.proto.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ELEMENT_TYPES = {1: "<f4", 6: "<i4", 7: "<i8", 9: "?", 10: "<f2", 11: "<f8"}

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph(NamedTuple):
    input: str
    output: str
    weights: dict[str, NDArray[Any]]
    nodes: list[Node]
    """Each comes after those that it needs."""


def read_graph(content: bytes) -> Graph:
    """Raises ValueError or LookupError if it is damaged, or holds more than dense tensors."""
    graph = _Message(content).parts(7)[0]
    weights = {tensor.text(8): _tensor(tensor) for tensor in graph.parts(5)}
    nodes = [
        Node(
            ".".join([*filter(None, node.texts(7)), node.text(4)]),
            node.texts(1),
            node.texts(2),
            {attribute.text(1): _attribute(attribute) for attribute in node.parts(5)},
        )
        for node in graph.parts(1)
    ]
    return Graph(graph.parts(11)[0].text(1), graph.parts(12)[0].text(1), weights, nodes)


class _Message:
    """A message in the wire format of Protocol Buffers."""

    def __init__(self, content: bytes) -> None:
        self.fields: dict[int, list[bytes]] = defaultdict(list)
        end = 0
        while end < len(content):
            key, start = _varint(content, end)
            if key & 7 == _VARINT:
                end = _varint(content, start)[1]
            elif key & 7 == _DELIMITED:
                size, start = _varint(content, start)
                end = start + size
            else:
                end = start + _FIXED_BYTES[key & 7]
            if end > len(content):
                raise ValueError("it is cut short")
            self.fields[key >> 3].append(content[start:end])

    def parts(self, field: int) -> list["_Message"]:
        return list(map(_Message, self.fields[field]))

    def texts(self, field: int) -> list[str]:
        return [value.decode() for value in self.fields[field]]

    def text(self, field: int) -> str:
        return self.texts(field)[0]

    def joined(self, field: int) -> bytes:
        """Repeated numbers are the same bytes, whether they were packed or not."""
        return b"".join(self.fields[field])

    def integers(self, field: int) -> list[int]:
        content, end, values = self.joined(field), 0, []
        while end < len(content):
            value, end = _varint(content, end)
            values.append(value - 2**64 if value >= 2**63 else value)
        return values


def _varint(content: bytes, start: int) -> tuple[int, int]:
    """Its value and its end."""
    value = 0
    for place, byte in enumerate(content[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("a number has no end")


def _tensor(tensor: _Message) -> NDArray[Any]:
    kind = ELEMENT_TYPES[tensor.integers(2)[0]]
    content = tensor.joined(9) or tensor.joined(4)
    values = np.frombuffer(content, kind) if content else np.array(tensor.integers(7), kind)
    return values.reshape(tensor.integers(1))


def _attribute(attribute: _Message) -> Any:
    match attribute.integers(20):
        case [1]:
            return np.frombuffer(attribute.joined(2), "<f4")[0]
        case [2]:
            return attribute.integers(3)[0]
        case [3]:
            return attribute.text(4)
        case [4]:
            return _tensor(attribute.parts(5)[0])
        case [7]:
            return attribute.integers(8)
    raise ValueError(f"the attribute {attribute.text(1)} is of an unknown type")
