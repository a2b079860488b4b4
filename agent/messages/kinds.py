"""All kinds of message: reading one from its topic, and writing their JSON Schemas."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.messages.asset import Capture, Event, Fault, Life, Telemetry, Waveform
from agent.messages.base import Message
from agent.messages.device import Status, Step, Update

KINDS: dict[str, type[Message]] = {
    model.kind: model
    for model in (Status, Update, Step, Fault, Event, Telemetry, Life, Capture, Waveform)
}
_LARGEST_PAYLOAD_BYTES = 2**20


def parse(topic: str, payload: bytes, kinds: dict[str, type[Message]] = KINDS) -> Message | None:
    """None unless it is well formed. The topic says whose it is, since an ACL can guard that."""
    _, device, *rest = topic.split("/")
    names = {"device": device} | ({"asset": rest[0]} if len(rest) > 1 else {})
    kind = kinds.get(rest[1] if len(rest) > 1 else rest[0])
    if kind is None or len(payload) > _LARGEST_PAYLOAD_BYTES:
        return None
    try:
        message = kind.model_validate_json(payload)
    except ValidationError:
        return None
    return message if names.items() <= vars(message).items() else message.model_copy(update=names)


def json_schema(kind: str) -> dict[str, Any]:
    schema = KINDS[kind].model_json_schema(mode="serialization")
    schema["properties"]["schema"] = {"const": KINDS[kind].schema_name()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    for name in KINDS:
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(json_schema(name), indent=1) + "\n")
