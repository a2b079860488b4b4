"""The rate at which each fault of each part repeats. Orders count per turn of the first shaft."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakValueDictionary

from firmware_bridge.machine.bearings import Bearing
from firmware_bridge.machine.drivetrain import Geometry, Shaft
from firmware_bridge.machine.faults import FAULTS, PartKind


@dataclass(frozen=True)
class Signature:
    """Where one fault of one component would show."""

    fault: str
    component: str
    order: float
    shaft_order: float
    """The shaft whose turns a window must hold for this fault to be told from others."""
    sideband_order: float
    mesh_order: float = 0.0

    @property
    def part(self) -> PartKind:
        return FAULTS[self.fault].part

    @property
    def strikes(self) -> bool:
        return FAULTS[self.fault].strikes


@dataclass(frozen=True)
class Mesh:
    component: str
    order: float
    order_out: float
    gear_orders: dict[str, float]
    """How often each of its gears brings the same tooth into contact."""
    gear_teeth: tuple[int, ...]
    planet_pass_order: float = 0.0


@dataclass(frozen=True, eq=False)
class Kinematics:
    shaft_orders: dict[str, float]
    meshes: tuple[Mesh, ...]
    signatures: tuple[Signature, ...]

    @classmethod
    def of(cls, geometry: Geometry) -> "Kinematics":
        """Equal machines get one object, and so share the search tables that are cached for it."""
        key = repr(geometry.shafts)
        return _IN_USE.get(key) or _IN_USE.setdefault(key, cls._work_out(geometry))

    @classmethod
    def _work_out(cls, geometry: Geometry) -> "Kinematics":
        orders: dict[str, float] = {}
        meshes: list[Mesh] = []
        signatures: list[Signature] = []
        for shaft in geometry.shafts:
            name, mesh = shaft.shaft, _driving_mesh(shaft, orders)
            order = orders[name] = mesh.order_out if mesh else 1.0
            if mesh:
                meshes.append(mesh)
                signatures += _gear_signatures(mesh)
            for position, bearing in shaft.bearings.items():
                signatures += _bearing_signatures(f"{name}.{position}", bearing, order)
            signatures += _signatures("shaft", name, order, {"1x": order})
        return cls(orders, tuple(meshes), tuple(signatures))

    @property
    def slowest_order(self) -> float:
        return min(self.shaft_orders.values())

    @property
    def turning_orders(self) -> list[float]:
        """Of every shaft and gear."""
        gears = (order for mesh in self.meshes for order in mesh.gear_orders.values())
        return sorted({*self.shaft_orders.values(), *gears})

    def find(self, fault: str, component: str | None = None) -> Signature:
        """The first signature of `fault`, on `component` if given. Raises ValueError."""
        for signature in self.signatures:
            if signature.fault == fault and component in (None, signature.component):
                return signature
        raise ValueError(f"the drive train has no {component or 'part'} that can have '{fault}'")


_IN_USE: WeakValueDictionary[str, Kinematics] = WeakValueDictionary()


def _driving_mesh(shaft: Shaft, orders: dict[str, float]) -> Mesh | None:
    if shaft.driven_by is None:
        return None
    name, order_in = shaft.shaft, orders[shaft.driven_by]
    component = f"{shaft.driven_by}-{name}.mesh"
    if stage := shaft.planetary:
        carrier = order_in * stage.sun / (stage.sun + stage.ring)
        order = carrier * stage.ring
        gears = {
            f"{name}.sun": stage.planets * order / stage.sun,
            f"{name}.planet": order / stage.planet,
            f"{name}.ring": stage.planets * carrier,
        }
        teeth = (stage.sun, stage.planet, stage.ring)
        return Mesh(component, order, carrier, gears, teeth, stage.planets * carrier)
    assert shaft.teeth is not None
    driving, driven = shaft.teeth
    order_out = order_in * driving / driven
    gears = {f"{shaft.driven_by}.gear_{driving}": order_in, f"{name}.gear_{driven}": order_out}
    return Mesh(component, order_in * driving, order_out, gears, shaft.teeth)


def _signatures(
    part: PartKind, component: str, shaft: float, rates: dict[str, float], mesh: float = 0.0
) -> Iterator[Signature]:
    """One for each fault that this kind of part can have, and whose rate is known."""
    for fault, kind in FAULTS.items():
        if kind.part == part and rates[kind.rate]:
            yield Signature(fault, component, rates[kind.rate], shaft, rates[kind.sidebands], mesh)


def _gear_signatures(mesh: Mesh) -> Iterator[Signature]:
    slowest = min(mesh.order_out, *mesh.gear_orders.values())
    driving = next(iter(mesh.gear_orders.values()))
    rates = {"mesh": mesh.order, "slowest gear": slowest, "driving gear": driving}
    for gear, order in mesh.gear_orders.items():
        yield from _signatures("gear", gear, order, rates | {"tooth": order}, mesh.order)
    yield from _signatures("mesh", mesh.component, slowest, rates, mesh.order)


def _bearing_signatures(component: str, bearing: Bearing, shaft: float) -> Iterator[Signature]:
    # The cage order follows from the two race orders, whose sum is the number of elements.
    cage = bearing.ftf or bearing.bpfo / (bearing.bpfo + bearing.bpfi)
    per_turn = {"BPFI": bearing.bpfi, "BPFO": bearing.bpfo, "2 BSF": 2 * (bearing.bsf or 0)}
    rates = {name: shaft * order for name, order in (per_turn | {"FTF": cage, "1x": 1}).items()}
    return _signatures("bearing", component, shaft, rates)
