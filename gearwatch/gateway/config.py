"""The gateway's config file; configs/gateway.yaml shows every key."""

import os
import re
from collections import Counter
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    PlainValidator,
    field_validator,
    model_validator,
)

from agent.delivery.settings import MqttSettings
from agent.messages.base import Name, require_name
from agent.messages.findings import Severity
from firmware_bridge.errors import InputError
from firmware_bridge.settings import LocalPath, Settings, as_words
from firmware_bridge.text_files import read_text_file

BLOCK_REGISTERS = 30
"""The Modbus registers of one asset."""


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(given: object) -> Address:
    host, _, port = str(given).strip().rpartition(":")
    try:
        address = ip_address("127.0.0.1" if host in ("", "localhost") else host.strip("[]"))
        if 0 < int(port) < 2**16:
            return Address(str(address), int(port))
    except ValueError:
        pass
    raise ValueError(f"expected IP_ADDRESS:PORT, such as 127.0.0.1:5020, not '{given}'")


def _require_asset(name: str) -> str:
    if name.count("/") != 1:
        raise ValueError(f"expected DEVICE/ASSET, such as line3/gearbox1, not '{name}'")
    return "/".join(map(require_name, name.split("/")))


def _require_sparkplug_id(name: str) -> str:
    if not re.fullmatch(r"[^/+#\x00-\x1f]{1,64}", name):
        raise ValueError(f"'{name}' must be up to 64 characters, without '/', '+' or '#'")
    return name


def _require_topic(topic: str) -> str:
    if not re.fullmatch(r"[^+#\x00-\x1f]{1,500}", topic):
        raise ValueError(f"'{topic}' must be one topic, without '+' or '#'")
    return topic


# Neither check repeats what it was given, since that may be the secret itself.
def _require_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("expected the name of an environment variable, not its value")
    return name


def _refuse_url(given: object) -> object:
    if "://" in str(given):
        raise ValueError("expected the name of a file, not its content")
    return given


Listen = Annotated[Address, PlainValidator(_address)]
Topic = Annotated[str, AfterValidator(_require_topic)]
SparkplugId = Annotated[str, AfterValidator(_require_sparkplug_id)]
SecretVariable = Annotated[str, AfterValidator(_require_variable)]
SecretFile = Annotated[LocalPath, BeforeValidator(_refuse_url)]
_Words = BeforeValidator(as_words)


def read_secret(variable: str | None, file: Path | None, key: str) -> str:
    """Raises InputError."""
    if file:
        return read_text_file(file, limit_mb=1).strip("\n")
    if not os.environ.get(variable or ""):
        raise InputError(f"{key} names a variable that is not set; export it, or use a file")
    return os.environ[variable or ""]


def _require_all_or_none(settings: Settings, *keys: str) -> None:
    if len({bool(getattr(settings, key)) for key in keys}) > 1:
        raise ValueError(f"{', '.join(keys[:-1])} and {keys[-1]} go together; give all of them")


def _require_unique(names: list[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{what} {name} is listed twice; remove one")


class PrometheusSettings(Settings):
    listen: Listen = Address("127.0.0.1", 9464)


class ModbusSettings(Settings):
    listen: Listen = Address("127.0.0.1", 5020)
    assets: Annotated[tuple[Annotated[str, AfterValidator(_require_asset)], ...], _Words] = Field(
        min_length=1, max_length=2**16 // BLOCK_REGISTERS
    )
    allow: Annotated[tuple[IPvAnyNetwork, ...], _Words] = ()
    word_order: Literal["big", "little"] = "big"

    @model_validator(mode="after")
    def _require_known_clients(self) -> "ModbusSettings":
        _require_unique(list(self.assets), "the asset")
        if not (self.listen.is_loopback or self.allow):
            raise ValueError(
                f"Modbus has no authentication, so to listen on {self.listen}, list the "
                "clients' addresses under 'allow'"
            )
        return self


class OpcUaSettings(Settings):
    listen: Listen = Address("127.0.0.1", 4840)
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    client_cert_files: tuple[LocalPath, ...] = ()

    @model_validator(mode="after")
    def _require_certificates(self) -> "OpcUaSettings":
        _require_all_or_none(self, "cert_file", "key_file", "client_cert_files")
        if not (self.listen.is_loopback or self.cert_file):
            raise ValueError(
                f"to listen on {self.listen}, OPC UA needs certificates; give cert_file, "
                "key_file and client_cert_files"
            )
        return self


class SparkplugSettings(Settings):
    group: SparkplugId
    node: SparkplugId = "gearwatch"
    primary_host: SparkplugId | None = None
    mqtt: MqttSettings | None = None


class HomeAssistantSettings(Settings):
    discovery_prefix: Topic = "homeassistant"
    node: Name = "gateway"
    """A level of its topics, which keeps those of two gateways apart."""
    levels_every_s: float = Field(default=10.0, ge=0, le=30)
    """Home Assistant stores every change, and levels change with each window."""
    mqtt: MqttSettings | None = None


class NotifySettings(Settings):
    url_env: SecretVariable | None = None
    url_file: SecretFile | None = None
    at_least: Severity = "warning"
    most_an_hour: float = Field(default=60.0, ge=1, le=36_000)

    @model_validator(mode="after")
    def _require_one_url(self) -> "NotifySettings":
        if bool(self.url_env) == bool(self.url_file):
            raise ValueError("give either url_env or url_file")
        return self

    @property
    def name(self) -> str:
        """What logs, metrics and the stored queue call it."""
        return self.url_env or str(self.url_file)


class ModbusInput(Settings):
    host: str = Field(min_length=1)
    port: int = Field(default=502, ge=1, le=65_535)
    unit: int = Field(default=1, ge=0, le=255)
    address: int = Field(alias="register", ge=0, le=65_535)
    table: Literal["holding", "input"] = "holding"
    type: Literal["int16", "uint16", "int32", "uint32", "float32"] | None = None
    """Without a type, one register is read, and a value whose sign would be a guess is bad."""
    word_order: Literal["big", "little"] = "big"

    @field_validator("host")
    @classmethod
    def _require_host(cls, host: str) -> str:
        try:
            host.encode("idna")  # as the resolver will
        except UnicodeError as error:
            raise ValueError(f"'{host}' is neither an IP address nor a host's name") from error
        return host


class OpcUaInput(Settings):
    url: str
    node: str
    username: str | None = None
    password_env: SecretVariable | None = None
    password_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    server_cert_file: LocalPath | None = None

    @field_validator("url")
    @classmethod
    def _require_server_url(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("keep credentials out of the URL; use username and password_file")
        if (parts := urlsplit(url)).scheme != "opc.tcp" or not parts.hostname or not parts.port:
            raise ValueError(f"expected opc.tcp://HOST:PORT, not '{url}'")
        return url

    @model_validator(mode="after")
    def _require_consistency(self) -> "OpcUaInput":
        _require_all_or_none(self, "cert_file", "key_file", "server_cert_file")
        if bool(self.username) != bool(self.password_env or self.password_file):
            raise ValueError("username goes with password_env or password_file")
        return self


class InputSettings(Settings):
    topic: Topic
    modbus: ModbusInput | None = None
    opcua: OpcUaInput | None = None
    scale: float = 1.0
    offset: float = 0.0
    every_s: float = Field(default=1.0, ge=0.05, le=3600)

    @model_validator(mode="after")
    def _require_one_source(self) -> "InputSettings":
        if bool(self.modbus) == bool(self.opcua):
            raise ValueError("give either modbus or opcua")
        if self.scale == 0:
            raise ValueError("a scale of 0 would always give the same value; leave it out for 1")
        return self


class GatewayConfig(Settings):
    mqtt: MqttSettings = Field(default_factory=MqttSettings)
    state_dir: LocalPath = Field(default=Path("gateway-state"), validate_default=True)
    dashboard_url: str = "http://127.0.0.1:8050"
    prometheus: PrometheusSettings | None = None
    modbus: ModbusSettings | None = None
    opcua: OpcUaSettings | None = None
    sparkplug: SparkplugSettings | None = None
    home_assistant: HomeAssistantSettings | None = None
    notify: tuple[NotifySettings, ...] = ()
    inputs: tuple[InputSettings, ...] = ()

    @field_validator("dashboard_url")
    @classmethod
    def _require_web_address(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s@?#]+", url):
            raise ValueError("expected http://HOST:PORT or https://HOST, with no credentials")
        return url.rstrip("/")

    @field_validator("notify", mode="before")
    @classmethod
    def _keep_urls_out(cls, given: Any) -> Any:
        entries = given if isinstance(given, list | tuple) else [given]
        if any(not isinstance(entry, dict) or "url" in entry for entry in entries):
            raise ValueError(
                "a URL holds a secret, so it stays out of this file; write [{url_env: VARIABLE}] "
                "or [{url_file: FILE}]"
            )
        return entries

    @model_validator(mode="after")
    def _require_work(self) -> "GatewayConfig":
        _require_unique([entry.name for entry in self.notify], "the destination")
        _require_unique([entry.topic for entry in self.inputs], "the input topic")
        if not (self.has_outputs or self.inputs):
            raise ValueError("there is nothing to do; add a section, such as 'prometheus: {}'")
        return self

    def link_to(self, name: str) -> str:
        """The dashboard's page of an asset, or for anything else its first page."""
        return self.dashboard_url + (f"/asset?name={quote(name)}" if "/" in name else "/")

    @property
    def has_outputs(self) -> bool:
        servers = self.prometheus, self.modbus, self.opcua
        return any((*servers, self.sparkplug, self.home_assistant, self.notify))
