"""A simulated machine as a sensor, with faults that can grow."""

from collections.abc import Generator, Iterator
from threading import Event
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block
from firmware_bridge.settings import Settings
from firmware_bridge.sources.source import PacedSource


class GrowingFault(Settings):
    fault: str
    component: str | None = None
    start_s: NonNegativeFloat = 0.0
    grow_s: NonNegativeFloat = 0.0
    severity: float = Field(default=0.7, gt=0, le=1)

    def severity_at(self, time_s: float) -> float:
        if time_s < self.start_s:
            return 0.0
        grown = min(1.0, (time_s - self.start_s) / self.grow_s) if self.grow_s else 1.0
        return self.severity * grown


class SimulatedSource(PacedSource, Geometry):
    """In an agent's config, the machine's speed and geometry default to the asset's."""

    type: Literal["simulated"]
    rpm: PositiveFloat = 1500.0
    sample_rate_hz: float = Field(default=12_800.0, ge=1000, le=200_000)
    channel_count: int = Field(default=1, ge=1, le=64)
    seed: NonNegativeInt = 0
    faults: tuple[GrowingFault, ...] = ()
    rpm_at_s: dict[NonNegativeFloat, NonNegativeFloat] = Field(default_factory=dict)
    """Speeds at given times, with ramps between them."""

    @model_validator(mode="after")
    def _require_faulty_parts(self) -> "SimulatedSource":
        for fault in self.faults:
            Kinematics.of(self).find(fault.fault, fault.component)
        return self

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        return self.paced(self._simulate(), stop)

    def _simulate(self) -> Iterator[Block]:
        # SciPy's filters take a second to import, which an agent with a real sensor never pays.
        from firmware_bridge.simulation.simulator import Condition, Simulator

        kinematics = Kinematics.of(self)
        simulator = Simulator(
            kinematics, self.rpm, self.sample_rate_hz, self.seed, self.channel_count
        )
        faults = {kinematics.find(f.fault, f.component): f for f in self.faults}
        times_s, speeds = zip(*sorted(({0.0: self.rpm} | self.rpm_at_s).items()), strict=True)
        position = 0
        while True:
            time_s = position / self.sample_rate_hz
            condition = Condition(
                float(np.interp(time_s + self.block_s, times_s, speeds)),
                severities={part: fault.severity_at(time_s) for part, fault in faults.items()},
            )
            block = Block(
                simulator.read(self.block_s, condition), self.sample_rate_hz, position, scale=1.0
            )
            position = block.end_sample
            yield block
