"""A Sparkplug host on pysparkplug, which needs paho 1 and so runs in an environment of its own.

It prints each message as a line of JSON. A line `rebirth`, or `state ONLINE TIME`, sends that.
"""

import json
import sys

import paho.mqtt.client as mqtt
import pysparkplug as sparkplug


def ask_for_rebirth():
    now = sparkplug.get_current_timestamp()
    metric = sparkplug.Metric(now, "Node Control/Rebirth", sparkplug.DataType.BOOLEAN, value=True)
    command = sparkplug.NCmd(now, (metric,)).encode(include_dtypes=True)
    client.publish("spBv1.0/plant1/NCMD/gearwatch", command)


def show(_client, _data, raw):
    if "/NCMD/" in raw.topic:
        return
    message = sparkplug.Message.from_mqtt_message(raw)
    payload, kind = message.payload, message.topic.message_type.value
    metrics = [payload.bd_seq_metric] if kind == "NDEATH" else getattr(payload, "metrics", ())
    heard = {
        "type": kind,
        "device": message.topic.device_id,
        "seq": getattr(payload, "seq", None),
        "qos": raw.qos,
        "values": {metric.name: metric.value for metric in metrics},
        "time_ms": max((metric.timestamp for metric in metrics), default=None),
        "historical": any(metric.is_historical for metric in metrics),
    }
    print(json.dumps(heard), flush=True)


def subscribed(*_):
    ask_for_rebirth()
    print(json.dumps({"type": "connected", "device": None}), flush=True)


if __name__ == "__main__":
    client = mqtt.Client()
    client.on_connect = lambda *_: client.subscribe("spBv1.0/plant1/#", 1)
    client.on_message, client.on_subscribe = show, subscribed
    client.reconnect_delay_set(1, 1)
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.loop_start()
    for command, *words in map(str.split, sys.stdin):
        if command == "rebirth":
            ask_for_rebirth()
        else:
            state = sparkplug.State(timestamp=int(words[1]), online=words[0] == "online")
            client.publish("spBv1.0/STATE/scada", state.encode(), 1, retain=True)
