"""DAQ bridges that speak the wire protocol, over TCP or a serial port."""

import os
import socket
from collections.abc import Generator
from threading import Event
from typing import Literal

from pydantic import Field, PositiveInt

from firmware_bridge.drivers.byte_streams import KERNEL_BUFFER_BYTES, read_chunks
from firmware_bridge.errors import InputError, SourceError
from firmware_bridge.samples import Block
from firmware_bridge.settings import LocalPath
from firmware_bridge.sources.source import SensorSource
from firmware_bridge.wire.frames import decode_blocks

_CONNECT_S = 2.0


class TcpSource(SensorSource):
    type: Literal["tcp"]
    host: str
    port: int = Field(ge=1, le=65_535)

    @property
    def buffered_bytes(self) -> int:
        return KERNEL_BUFFER_BYTES

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        origin = f"{self.host}:{self.port}"
        try:
            connection = socket.create_connection((self.host, self.port), _CONNECT_S)
        except OSError as error:
            raise SourceError(f"cannot connect to {origin}: {error.strerror or error}") from error
        except UnicodeError as error:  # a part of the name is empty or too long
            raise InputError(f"'{self.host}' is no host name or address") from error
        with connection:
            yield from decode_blocks(read_chunks(connection.fileno(), stop, origin), origin)


class SerialSource(SensorSource):
    type: Literal["serial"]
    port: LocalPath
    baud: PositiveInt = 921_600

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        import serial

        origin = str(self.port)
        try:
            port = serial.Serial(origin, self.baud, exclusive=True)
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None)  # pyserial's own text says it all three times
            raise SourceError(
                f"cannot open {origin}: {os.strerror(number) if number else error}"
            ) from error
        with port:
            yield from decode_blocks(read_chunks(port.fileno(), stop, origin), origin)
