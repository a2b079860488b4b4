"""QuickClient overrides a private method of paho. These tests fail if paho changes it."""

import socket

import paho.mqtt.client as mqtt
import pytest

from gearwatch.fleet.quick_client import QuickClient
from tests.processes import PATIENCE_S, wait_for

REMEDY = "paho has changed; fit gearwatch/fleet/quick_client.py to its _handle_publish"
CONNACK = b"\x20\x03\x00\x00\x00"
NO_PROPERTIES, IS_TEXT = b"\x00", b"\x02\x01\x01"


def received(kind, flags, properties):
    """Sends a client one PUBLISH. Returns its message, and whether paho's own code has read it."""
    client = kind(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5, manual_ack=True)
    messages = []
    client.on_message = lambda _client, _data, message: messages.append(message)
    number = b"\x01\x02" if flags & 0b110 else b""
    body = b"\x00\x03a/b" + number + properties + b"\x00{}"
    with socket.create_server(("127.0.0.1", 0)) as server:
        client.connect_timeout = PATIENCE_S
        client.connect(*server.getsockname())
        with server.accept()[0] as broker, client.socket():
            broker.sendall(CONNACK + bytes([0x30 | flags, len(body)]) + body)
            try:
                wait_for(lambda: client.loop_read() or messages, "the message")
            except (AttributeError, KeyError, TypeError) as error:
                pytest.fail(f"{REMEDY}: {error!r}")
    (one,) = messages
    return (one.topic, one.payload, one.mid, one.qos, one.retain), one.properties is not None


@pytest.mark.parametrize(
    ("flags", "properties", "is_quick"),
    [
        (0b0010, NO_PROPERTIES, True),
        (0b1011, NO_PROPERTIES, True),  # retained, and sent again
        (0b0010, IS_TEXT, False),
        (0b0000, NO_PROPERTIES, False),  # QoS 0
    ],
)
def test_the_short_cut_is_taken_and_reads_what_paho_reads(flags, properties, is_quick):
    expected, _ = received(mqtt.Client, flags, properties)
    assert expected[:2] == ("a/b", b"\x00{}")
    assert received(QuickClient, flags, properties) == (expected, not is_quick), REMEDY
