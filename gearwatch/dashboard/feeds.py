"""The dashboard's connections to the broker, which keeps its messages while it is away."""

import asyncio
import errno
from dataclasses import replace
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.subscribeoptions import SubscribeOptions

from agent.delivery.settings import MqttSettings
from gearwatch.gateway.session import Role, Session

# A broker that restarts without its sessions passes a device's backlog only to those who are back
# before the device is.
_KNOCK_EVERY_S = 0.2


class Feed(Session):
    """A session that only listens, and whose trouble can be shown on a page."""

    def __init__(self, settings: MqttSettings, role: Role, news_only: str = "") -> None:
        """The retained messages of the filter `news_only` are not wanted. Raises InputError."""
        super().__init__(settings, role)
        self._news_only = news_only
        self._further_topics: set[str] = set()

    @property
    def problem(self) -> str:
        return self._problem

    def also_subscribe(self, topics: set[str]) -> None:
        """Make these the only subscriptions beside the role's."""
        if self._client and self.ready:
            for topic in self._further_topics - topics:
                self._client.unsubscribe(topic)
            for topic in topics - self._further_topics:
                self._client.subscribe(topic, 1)
            self._further_topics = topics

    async def _serve(self, version: MQTTProtocolVersion) -> None:
        self._further_topics = set()
        if version == MQTTProtocolVersion.MQTTv5:  # only it can decline retained messages
            options: Any = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
            wanted = tuple(
                (topic, options if topic == self._news_only else qos)
                for topic, qos in self._role.subscriptions
            )
            self._role = replace(self._role, subscriptions=wanted)
        await super()._serve(version)

    async def _connect(self, version: MQTTProtocolVersion, role: Role) -> mqtt.Client:
        while True:
            try:
                return await super()._connect(version, role)
            except ConnectionRefusedError as error:
                if error.errno != errno.ECONNREFUSED:  # the broker is there, and has said no
                    raise
                self._report(f"no connection to {self._settings.url}: {error}")
            await asyncio.sleep(_KNOCK_EVERY_S)
