"""paho's client, with a short cut for the one kind of packet that a fleet sends in thousands."""

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion

_QOS_BITS, _QOS_1, _RETAIN = 0b110, 0b010, 0b001


class QuickClient(mqtt.Client):
    """For `manual_ack` and a plain `on_message`.

    paho builds a table of all of MQTT 5's properties for each message, which costs more than
    everything that the dashboard then does with it. A message that has any is left to paho.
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
