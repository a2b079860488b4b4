"""How to reach the broker."""

import os
import ssl
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from firmware_bridge.errors import InputError
from firmware_bridge.settings import LocalPath, Settings

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class MqttSettings(Settings):
    url: str = "mqtt://127.0.0.1:1883"
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    username: str | None = None
    password_file: LocalPath | None = None
    password_env: str | None = None
    ca_file: LocalPath | None = None
    """Left out, the system's certificate authorities are trusted."""
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    keepalive_s: int = Field(default=15, ge=1, le=3600)

    @field_validator("protocol", mode="before")
    @classmethod
    def _as_text(cls, given: object) -> str:
        return str(given)

    @field_validator("url")
    @classmethod
    def _require_broker_url(cls, url: str) -> str:
        if "@" in url:  # not repeated in the message, since it may hold a password
            raise ValueError("keep credentials out of the URL; use username and password_file")
        parts = urlsplit(url)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.port == 0:
            raise ValueError(f"expected mqtt://HOST[:PORT] or mqtts://HOST[:PORT], not '{url}'")
        parts.hostname.encode("idna")  # as the resolver will; this raises a ValueError
        return url

    @model_validator(mode="after")
    def _require_consistency(self) -> "MqttSettings":
        if not self.encrypted and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates are given, so the url must start with mqtts://")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self

    @property
    def encrypted(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or _DEFAULT_PORTS[parts.scheme]

    def password(self) -> str | None:
        """Raises InputError."""
        if self.password_env:
            if self.password_env not in os.environ:
                raise InputError("mqtt.password_env names a variable that is not set")
            return os.environ[self.password_env]
        if self.password_file is None:
            return None
        try:
            return self.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read {self.password_file} as a line of text") from error

    def tls_context(self) -> ssl.SSLContext | None:
        """One that verifies the server's certificate and name. Raises InputError."""
        if not self.encrypted:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            files = ", ".join(str(f) for f in (self.ca_file, self.cert_file, self.key_file) if f)
            raise InputError(f"cannot load the certificates {files}: {error}") from error
        return context
