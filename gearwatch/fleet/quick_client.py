"""paho's client, with a short cut for the one kind of packet that a fleet sends in thousands."""

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion

_QOS_BITS, _QOS_1, _RETAIN = 0b110, 0b010, 0b001


class QuickClient(mqtt.Client):
    """Reads a QoS 1 message with no properties itself. It needs `manual_ack` and `on_message`.

    paho builds a table of all of MQTT 5's properties for each message, and so takes about nine
    times as long over it. The only public way round that is MQTT 3.1.1, which cannot let a session
    expire, raise the broker's limit on messages in flight, or decline retained messages. So this
    overrides a private method, and tests/gearwatch/test_quick_client.py fails if paho changes it.
    """

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        topic_end = 2 + int.from_bytes(packet[:2], "big")
        number, rest = packet[topic_end : topic_end + 2], packet[topic_end + 2 :]
        is_plain = self.protocol == MQTTProtocolVersion.MQTTv5 and rest.startswith(b"\0")
        if not (is_plain and flags & _QOS_BITS == _QOS_1 and self.on_message):
            return super()._handle_publish()
        message = mqtt.MQTTMessage(int.from_bytes(number, "big"), packet[2:topic_end])
        message.qos, message.retain, message.payload = 1, bool(flags & _RETAIN), rest[1:]
        self.on_message(self, None, message)
        return MQTTErrorCode.MQTT_ERR_SUCCESS
