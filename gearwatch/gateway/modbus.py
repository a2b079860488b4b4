"""A read-only Modbus TCP server. Each asset has the block of its place in the config's list."""

import logging
import socket
import struct
import time
from ipaddress import ip_address
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from firmware_bridge.machine.faults import tied_fault
from gearwatch.gateway.config import BLOCK_REGISTERS, ModbusSettings
from gearwatch.gateway.output import Context, Output, cannot_listen
from gearwatch.gateway.tags import Reading

_log = logging.getLogger(__name__)

FAULT_CODES = {
    "": 0,
    "unknown": 1,
    "inner_race": 10,
    "outer_race": 11,
    "ball": 12,
    "cage": 13,
    "broken_tooth": 20,
    "gear_wear": 21,
    "imbalance": 30,
    "misalignment": 31,
    "looseness": 32,
    "electrical": 40,
    "vane_pass": 41,
    "belt": 42,
}
"""PLC programs hold these numbers, so they never change."""
_OTHER_FAULT = 99
_FLOATS = (
    "health",
    "rms_g",
    "velocity_mm_s",
    "kurtosis",
    "rpm",
    "load_pct",
    "remaining_p10_s",
    "remaining_p50_s",
    "remaining_p90_s",
)
_READ_REGISTERS = (3, 4)
_MOST_STRANGERS_LOGGED = 100


def block_of(reading: Reading, word_order: str) -> list[int]:
    values = reading.values
    fault = str(values["fault"] or "")
    registers = [
        int(values["state_code"] or 0),
        int(reading.quality == "good"),
        FAULT_CODES.get(tied_fault(fault) or fault, _OTHER_FAULT),
        int(values["muted"] or 0),
        int(values["acknowledged"] or 0),
        int(time.monotonic()) % 2**15,
    ]
    for key in _FLOATS:
        number = float("nan") if (value := values[key]) is None else value
        words = struct.unpack(">2H", struct.pack(">f", number))
        registers += words if word_order == "big" else words[::-1]
    return registers + [0] * (BLOCK_REGISTERS - len(registers))


class _Server(ModbusTcpServer):
    def __init__(self, device: SimDevice, settings: ModbusSettings) -> None:
        super().__init__(device, address=settings.listen)
        self._allowed = settings.allow
        self._strangers: set[str] = set()

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)

    def admits(self, host: str) -> bool:
        if not self._allowed or any(ip_address(host) in network for network in self._allowed):
            return True
        if host not in self._strangers and len(self._strangers) < _MOST_STRANGERS_LOGGED:
            self._strangers.add(host)
            _log.warning("refused the Modbus client %s, which is not in modbus.allow", host)
        return False


class _Connection(ServerRequestHandler):
    server: _Server

    def callback_connected(self) -> None:
        super().callback_connected()
        peer = self.transport.get_extra_info("peername")
        if peer and self.server.admits(peer[0]):
            # A PLC that loses power would otherwise hold one of the connections for ever.
            connection = self.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        else:
            self.close()


class Modbus(Output):
    def __init__(self, context: Context) -> None:
        assert context.config.modbus
        self._settings, self._board = context.config.modbus, context.board

    async def start(self) -> str:
        count = BLOCK_REGISTERS * len(self._settings.assets)
        memory = SimData(0, count=count, datatype=DataType.REGISTERS)
        # To pymodbus, device 0 is the one that answers to every unit number.
        self._server = _Server(SimDevice(0, memory, action=self._answer), self._settings)
        if not await self._server.listen():
            cause = "it is in use, not this computer's, or not permitted"
            raise cannot_listen("modbus", self._settings.listen, cause)
        return f"Modbus TCP is at {self._settings.listen}"

    async def close(self) -> None:
        await self._server.shutdown()

    async def _answer(
        self, function: int, _start: int, address: int, count: int, memory: list[int], _values: Any
    ) -> ExcCodes | None:
        """Fill in the blocks that are about to be read."""
        if function not in _READ_REGISTERS:
            return ExcCodes.ILLEGAL_FUNCTION
        for first in range(address - address % BLOCK_REGISTERS, address + count, BLOCK_REGISTERS):
            name = self._settings.assets[first // BLOCK_REGISTERS]
            reading = self._board.readings.get(name) or Reading(name)
            memory[first : first + BLOCK_REGISTERS] = block_of(reading, self._settings.word_order)
        return None
