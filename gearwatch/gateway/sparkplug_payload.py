"""The part of Sparkplug B's payload that the gateway uses.

Python's Sparkplug libraries need paho below 2, so the fields are declared to protobuf here.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from gearwatch.gateway.tags import TAGS, Values

BD_SEQ = "bdSeq"
REBIRTH = "Node Control/Rebirth"

_Field = descriptor_pb2.FieldDescriptorProto
_FIELDS = {
    "Metric": {
        "name": (1, _Field.TYPE_STRING),
        "timestamp": (3, _Field.TYPE_UINT64),
        "datatype": (4, _Field.TYPE_UINT32),
        "is_historical": (5, _Field.TYPE_BOOL),
        "is_null": (7, _Field.TYPE_BOOL),
        "long_value": (11, _Field.TYPE_UINT64),
        "double_value": (13, _Field.TYPE_DOUBLE),
        "boolean_value": (14, _Field.TYPE_BOOL),
        "string_value": (15, _Field.TYPE_STRING),
    },
    "Payload": {"timestamp": (1, _Field.TYPE_UINT64), "seq": (3, _Field.TYPE_UINT64)},
}
_DATATYPES = {
    int: (4, "long_value"),
    float: (10, "double_value"),
    bool: (11, "boolean_value"),
    str: (12, "string_value"),
}
_KINDS = {key: tag.kind for key, tag in TAGS.items()} | {BD_SEQ: int, REBIRTH: bool}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message, fields in _FIELDS.items():
        declared = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            declared.field.add(name=name, number=number, type=kind, label=_Field.LABEL_OPTIONAL)
    declared.field.add(name="metrics", number=2, type_name="Metric", label=_Field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


def encode(
    values: Values, measured_s: float, sent_s: float, seq: int | None, historical: bool = False
) -> bytes:
    payload = _Payload(timestamp=round(1000 * sent_s), seq=seq)
    measured_ms = max(0, round(1000 * measured_s))
    for name, value in values.items():
        metric = payload.metrics.add()
        metric.name, metric.timestamp = name, measured_ms
        metric.datatype, field = _DATATYPES[_KINDS[name]]
        if value is None:
            metric.is_null = True
        else:
            setattr(metric, field, value)
        if historical:
            metric.is_historical = True
    return bytes(payload.SerializeToString())


def asks_for_rebirth(command: bytes) -> bool:
    try:
        metrics = _Payload.FromString(command).metrics
    except DecodeError:
        return False
    return any(metric.name == REBIRTH and metric.boolean_value for metric in metrics)
