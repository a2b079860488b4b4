"""The rate at which each fault of each part repeats. Orders count per turn of the first shaft."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from firmware_bridge.machine.bearings import Bearing
from firmware_bridge.machine.drivetrain import Geometry, Planetary, Shaft
from firmware_bridge.machine.faults import FAULTS, PartKind

# Rolling elements slip by 1 to 2 %, and a size that is only estimated adds to that.
_BEARING_SLIP, _ESTIMATED_BEARING_SLIP = 0.015, 0.022
# The spin follows the size of the elements directly, so an estimate of it is this far off.
_ESTIMATED_SPIN_RATIOS = (0.945, 1.055)


class Drive(NamedTuple):
    """Parts that turn rigidly together, at their orders times a factor within this range."""

    low: float = 1.0
    high: float = 1.0

    def then(self, other: "Drive") -> "Drive":
        return Drive(self.low * other.low, self.high * other.high)


# A belt creeps by up to 3 %, and people measure a pulley at its rim and not at its pitch line.
_BELT = Drive(0.95, 1.02)
# A ratio on a plate is rounded.
_ROUNDED_RATIO = Drive(0.99, 1.01)
# An induction motor's field runs ahead of its rotor.
_FIELD = Drive(1.0, 1.06)


@dataclass(frozen=True, eq=False)
class Mesh:
    component: str
    order: float
    order_out: float
    gear_orders: dict[str, float]
    """How often each of its gears brings the same tooth into contact."""
    gear_teeth: tuple[int, ...]
    drive: int
    planets: int = 0

    @property
    def planet_pass_order(self) -> float:
        return self.planets * self.order_out

    def tone_order(self, harmonic: int) -> float:
        """The strongest line of a harmonic. Planets cancel all but multiples of their passing."""
        if not self.planets:
            return harmonic * self.order
        return round(harmonic * self.order / self.planet_pass_order) * self.planet_pass_order


@dataclass(frozen=True, eq=False)
class Signature:
    """Where one fault of one component would show."""

    fault: str
    component: str
    order: float
    shaft_order: float
    sideband_order: float
    mesh: Mesh | None = None
    drive: int = 0
    slip: float = 0.0
    """How far its rate may be from its order, as a share of it."""
    assumption: str | None = None
    is_variant: bool = False
    """Whether the same fault has a likelier signature."""

    @property
    def part(self) -> PartKind:
        return FAULTS[self.fault].part

    @property
    def strikes(self) -> bool:
        return FAULTS[self.fault].strikes

    @property
    def slowest_order(self) -> float:
        """What a span must hold several cycles of, for this fault to be told from others."""
        return min(self.order, self.shaft_order)


class Beat(NamedTuple):
    """A part that strikes or hums when it is sound, at all multiples of its order."""

    order: float
    drive: int


@dataclass(eq=False)
class Kinematics:
    shaft_orders: dict[str, float] = field(default_factory=dict)
    shaft_drives: dict[str, int] = field(default_factory=dict)
    drives: tuple[Drive, ...] = (Drive(),)
    meshes: tuple[Mesh, ...] = ()
    signatures: tuple[Signature, ...] = ()
    pistons: tuple[Beat, ...] = ()
    vanes: tuple[Beat, ...] = ()
    cranks: tuple[Beat, ...] = ()
    """No two pistons are alike, so their strikes repeat only with their crank."""
    line_hz: float | None = None

    @classmethod
    def of(cls, geometry: Geometry) -> "Kinematics":
        """Equal machines get one object, and so share the search tables that are cached for it."""
        key = repr((geometry.shafts, geometry.line_hz))
        if (kinematics := _IN_USE.get(key)) is None:
            kinematics = cls(line_hz=geometry.line_hz)
            for shaft in geometry.shafts:
                kinematics._add(shaft)
        return _IN_USE.setdefault(key, kinematics)

    @property
    def fastest_order(self) -> float:
        return max(self.shaft_orders.values())

    @property
    def slowest_order(self) -> float:
        return min(self.shaft_orders.values())

    @property
    def turning(self) -> list[Beat]:
        """Every shaft and gear."""
        shafts = map(Beat, self.shaft_orders.values(), self.shaft_drives.values())
        gears = (Beat(order, m.drive) for m in self.meshes for order in m.gear_orders.values())
        return sorted({*shafts, *gears})

    def find(self, fault: str, component: str | None = None) -> Signature:
        """The first signature of `fault`, on `component` if given. Raises ValueError."""
        for signature in self.signatures:
            if signature.fault == fault and component in (None, signature.component):
                return signature
        raise ValueError(f"the drive train has no {component or 'part'} that can have '{fault}'")

    def _add(self, shaft: Shaft) -> None:
        name, driver = shaft.shaft, shaft.driven_by or ""
        order_in, drive_in = self.shaft_orders.get(driver, 1.0), self.shaft_drives.get(driver, 0)
        order, drive, rates = order_in, drive_in, {}
        if mesh := _driving_mesh(shaft, order_in, drive_in):
            order = mesh.order_out
            self.meshes += (mesh,)
            self.signatures += tuple(_gear_signatures(name, mesh, shaft.planetary))
        elif belt := shaft.belt:
            order, drive = order_in * belt.driving_mm / belt.driven_mm, self._slipping(drive, _BELT)
            if belt.length_mm:
                belt_order = order_in * math.pi * belt.driving_mm / belt.length_mm
                rates["belt"] = belt_order, self._slipping(drive_in, _BELT)
        elif shaft.ratio not in (None, 1):
            order, drive = order_in * (shaft.ratio or 1), self._slipping(drive, _ROUNDED_RATIO)
        self.shaft_orders[name], self.shaft_drives[name] = order, drive
        for position, bearing in shaft.bearings.items():
            self.signatures += tuple(
                _bearing_signatures(f"{name}.{position}", bearing, order, drive)
            )
        if shaft.poles:
            rates["2 x supply"] = shaft.poles * order, self._slipping(drive, _FIELD)
        if shaft.vanes:
            rates["vane pass"] = shaft.vanes * order, drive
            self.vanes += (Beat(shaft.vanes * order, drive),)
        if shaft.pistons:
            self.pistons += (Beat(shaft.pistons * order, drive),)
            self.cranks += (Beat(order, drive),)
        rates["1x"] = order, drive
        for fault, kind in FAULTS.items():
            if kind.part == "shaft" and kind.rate in rates:
                own_order, own_drive = rates[kind.rate]
                self.signatures += (
                    Signature(fault, name, own_order, order, order, None, own_drive),
                )

    def _slipping(self, behind: int, slip: Drive) -> int:
        self.drives += (self.drives[behind].then(slip),)
        return len(self.drives) - 1


_IN_USE: WeakValueDictionary[str, Kinematics] = WeakValueDictionary()


def _driving_mesh(shaft: Shaft, order_in: float, drive: int) -> Mesh | None:
    name, component = shaft.shaft, f"{shaft.driven_by}-{shaft.shaft}.mesh"
    if stage := shaft.planetary:
        carrier = order_in * stage.sun / (stage.sun + stage.ring)
        order = carrier * stage.ring
        gears = {
            f"{name}.sun": stage.planets * order / stage.sun,
            f"{name}.planet": order / stage.planet,
            f"{name}.ring": stage.planets * carrier,
        }
        teeth = (stage.sun, stage.planet, stage.ring)
        return Mesh(component, order, carrier, gears, teeth, drive, stage.planets)
    if shaft.teeth is None:
        return None
    driving, driven = shaft.teeth
    order_out = order_in * driving / driven
    gears = {f"{shaft.driven_by}.gear_{driving}": order_in, f"{name}.gear_{driven}": order_out}
    return Mesh(component, order_in * driving, order_out, gears, shaft.teeth, drive)


def _signatures(part: PartKind, like: Signature, rates: dict[str, float]) -> Iterator[Signature]:
    """One for each fault that this kind of part can have, and whose rate is known."""
    for fault, kind in FAULTS.items():
        if kind.part == part and rates[kind.rate]:
            yield replace(
                like, fault=fault, order=rates[kind.rate], sideband_order=rates[kind.sidebands]
            )


def _gear_signatures(shaft: str, mesh: Mesh, stage: Planetary | None) -> Iterator[Signature]:
    slowest = min(mesh.order_out, *mesh.gear_orders.values())
    driving = next(iter(mesh.gear_orders.values()))
    rates = {"mesh": mesh.order, "slowest gear": slowest, "driving gear": driving}
    whole = Signature("", mesh.component, 0, slowest, 0, mesh, mesh.drive)
    for gear, order in mesh.gear_orders.items():
        like = replace(whole, component=gear, shaft_order=order)
        yield from _signatures("gear", like, rates | {"tooth": order})
    yield from _signatures("mesh", whole, rates)
    if stage is None:
        return
    # Where one planet carries most of the load, the sun strikes mainly as it meets that one.
    once = driving / stage.planets
    like = replace(whole, component=f"{shaft}.sun", shaft_order=once, is_variant=True)
    yield from _signatures("gear", like, rates | {"tooth": once})
    if stage.bearing:
        # The pin is fixed in the carrier, so its race is felt as the carrier passes the sensor.
        spin, component = mesh.gear_orders[f"{shaft}.planet"], f"{shaft}.planet_bearing"
        yield from _bearing_signatures(component, stage.bearing, spin, mesh.drive, mesh.order_out)


def _bearing_signatures(
    component: str, bearing: Bearing, shaft: float, drive: int, inner_load: float | None = None
) -> Iterator[Signature]:
    # The cage order follows from the two race orders, whose sum is the number of elements.
    cage = bearing.ftf or bearing.bpfo / (bearing.bpfo + bearing.bpfi)
    per_turn = {"BPFI": bearing.bpfi, "BPFO": bearing.bpfo, "2 BSF": 2 * (bearing.bsf or 0)}
    rates = {name: shaft * order for name, order in (per_turn | {"FTF": cage, "1x": 1}).items()}
    rates["inner load"] = inner_load or shaft
    slip = _ESTIMATED_BEARING_SLIP if bearing.other_elements else _BEARING_SLIP
    like = Signature("", component, 0, shaft, 0, None, drive, slip)
    likeliest = list(_signatures("bearing", like, rates))
    if not bearing.other_elements:
        yield from likeliest
        return
    for signature in likeliest:
        if FAULTS[signature.fault].rate in ("BPFI", "BPFO"):
            ratios = {
                count / bearing.elements: f"{count} elements"
                for count in (bearing.elements, *bearing.other_elements)
            }
        else:
            spins = _ESTIMATED_SPIN_RATIOS if FAULTS[signature.fault].rate == "2 BSF" else ()
            ratios = dict.fromkeys((1.0, *spins), "elements of the usual size")
        for ratio, assumption in ratios.items():
            order = ratio * signature.order
            yield replace(signature, order=order, assumption=assumption, is_variant=ratio != 1)
