"""A machine as it really turns, where belts and motors slip."""

from dataclasses import replace

import numpy as np

from firmware_bridge.machine.kinematics import Beat, Kinematics


def as_built(declared: Kinematics, shaft_hz: float, rng: np.random.Generator) -> Kinematics:
    """The same machine, with the slip of each belt and motor in its orders."""
    ratios = [low + (high - low) * rng.uniform(0.1, 0.7) for low, high in declared.drives]
    for motor in (s for s in declared.signatures if s.fault == "electrical" and declared.line_hz):
        on_mains, drive = (
            2 * (declared.line_hz or 0) / (motor.order * shaft_hz),
            declared.drives[motor.drive],
        )
        if drive.low <= on_mains <= drive.high:
            ratios[motor.drive] = on_mains

    def beats(own: tuple[Beat, ...]) -> tuple[Beat, ...]:
        return tuple(Beat(order * ratios[drive], drive) for order, drive in own)

    meshes = {
        mesh: replace(
            mesh,
            order=mesh.order * ratios[mesh.drive],
            order_out=mesh.order_out * ratios[mesh.drive],
            gear_orders={gear: o * ratios[mesh.drive] for gear, o in mesh.gear_orders.items()},
        )
        for mesh in declared.meshes
    }
    signatures = tuple(
        replace(
            s,
            order=s.order * ratios[s.drive],
            shaft_order=s.shaft_order * ratios[s.drive],
            sideband_order=s.sideband_order * ratios[s.drive],
            mesh=s.mesh and meshes[s.mesh],
        )
        for s in declared.signatures
    )
    shafts = {
        name: o * ratios[declared.shaft_drives[name]] for name, o in declared.shaft_orders.items()
    }
    return replace(
        declared,
        shaft_orders=shafts,
        meshes=tuple(meshes.values()),
        signatures=signatures,
        pistons=beats(declared.pistons),
        cranks=beats(declared.cranks),
    )
