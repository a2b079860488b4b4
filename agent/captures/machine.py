"""What a capture says of its machine, so that a subscriber needs no copy of the config."""

from agent.messages.asset import FaultFrequency, MachineShaft
from firmware_bridge.machine.drivetrain import Geometry, Shaft
from firmware_bridge.machine.kinematics import Kinematics


def fault_frequencies(geometry: Geometry, rpm: float | None) -> list[FaultFrequency]:
    return [
        FaultFrequency(fault=s.fault, component=s.component, frequency_hz=s.order * rpm / 60)
        for s in Kinematics.of(geometry).signatures
        if rpm and not s.is_variant
    ]


def machine_of(geometry: Geometry) -> list[MachineShaft]:
    kinematics, machine = Kinematics.of(geometry), []
    meshes = iter(kinematics.meshes)
    bearings = dict.fromkeys(s.component for s in kinematics.signatures if s.part == "bearing")
    for shaft in geometry.shafts:
        mesh = next(meshes) if shaft.teeth or shaft.planetary else None
        machine.append(
            MachineShaft(
                shaft=shaft.shaft,
                order=kinematics.shaft_orders[shaft.shaft],
                bearings=[name for name in bearings if name.rpartition(".")[0] == shaft.shaft],
                driven_by=shaft.driven_by,
                stage=_stage(shaft),
                mesh=mesh.component if mesh else None,
                teeth=dict(zip(mesh.gear_orders, mesh.gear_teeth, strict=True)) if mesh else {},
            )
        )
    return machine


def _stage(shaft: Shaft) -> str | None:
    stages = {
        "gears": shaft.teeth,
        "planetary": shaft.planetary,
        "belt": shaft.belt,
        "coupling": shaft.ratio == 1,
        "ratio": shaft.ratio,
    }
    return next((name for name, given in stages.items() if given), None)
