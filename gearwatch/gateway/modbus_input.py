"""Reading a number from a Modbus TCP server."""

import asyncio
import struct

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.exceptions import ModbusException

from firmware_bridge.errors import SourceError
from gearwatch.gateway.config import ModbusInput

_TIMEOUT_S = 1.0
_FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}


class ModbusPeer:
    def __init__(self, settings: ModbusInput) -> None:
        self._name = f"{settings.host}:{settings.port}"
        self._client = AsyncModbusTcpClient(
            settings.host, port=settings.port, timeout=_TIMEOUT_S, retries=1, reconnect_delay=0
        )
        self._turn = asyncio.Lock()

    async def prepare(self, settings: ModbusInput) -> None:
        """The config has been checked already, and there are no secrets to load."""

    async def read(self, settings: ModbusInput) -> float:
        layout = _FORMATS[settings.type or "int16"]
        count = struct.calcsize(layout) // 2
        async with self._turn:
            words = await self._registers(settings, count)
        ordered = words if settings.word_order == "big" else words[::-1]
        (value,) = struct.unpack(layout, struct.pack(f">{count}H", *ordered))
        if value < 0 and settings.type is None:
            raise SourceError(
                f"register {settings.address} is either negative or over 32767; "
                "say which with type: int16 or uint16"
            )
        return float(value)

    async def close(self) -> None:
        self._client.close()

    async def _registers(self, settings: ModbusInput, count: int) -> list[int]:
        client, is_input = self._client, settings.table == "input"
        read = client.read_input_registers if is_input else client.read_holding_registers
        try:
            if not (client.connected or await client.connect()):
                raise SourceError(f"cannot connect to {self._name}")
            answer = await read(settings.address, count=count, device_id=settings.unit)
        except (ModbusException, OSError) as error:
            client.close()
            raise SourceError(f"{self._name} does not answer") from error
        if answer.isError() or len(answer.registers) != count:
            raise SourceError(
                f"{self._name} refuses register {settings.address}; check unit, table and "
                "register, which counts from 0"
            )
        return list(answer.registers)
