"""The rules by which a signed order applies to this device's assets, or does not."""

from agent.messages.orders import Order
from agent.updates.deployment import Deployment
from firmware_bridge.errors import OrderRefusedError


class Addressee:
    def __init__(self, device: str, groups: tuple[str, ...], deployment: Deployment) -> None:
        self._device = device
        self._groups = groups
        self._deployment = deployment
        self._config_numbers: dict[str, int] = {}
        """These orders are for one run of the agent, so their numbers need not outlive it."""
        self._ledger, self._reporter = deployment.ledger, deployment.reporter

    @property
    def last_number(self) -> int:
        numbers = [record.numbers for record in self._ledger.records.assets.values()]
        return max((n for own in (*numbers, self._config_numbers) for n in own.values()), default=0)

    def passes_over(self, order: Order, retained: bool) -> bool:
        """Whether to ignore it with no refusal.

        That holds for a stage of a roll-out that is for other devices, and for a retained order
        that has been carried out already.
        """
        is_for_others = order.group in self._groups and self._leaves_this_device_out(order)
        is_done = bool(self._named_assets(order)) and not self.newer_for(order)
        return is_for_others or (retained and is_done)

    def newer_for(self, order: Order) -> list[str]:
        """The order's assets that have had no order of its kind with as high a number."""
        # A new or renamed asset has no numbers, and would take a release that was rolled back.
        void = self._ledger.records.rolled_back.get(order.release.sha256, 0) if order.release else 0
        return [
            asset
            for asset in self._named_assets(order)
            if order.number > max(void, self._ledger.of(asset).numbers.get(order.sequence, 0))
        ]

    def assets_for(self, order: Order) -> list[str]:
        """The assets that the order applies to. Raises OrderRefusedError."""
        self._require_this_device(order)
        unknown = set(order.assets) - self._deployment.slots.keys()
        if not self._named_assets(order) or (unknown and not order.group):
            raise OrderRefusedError(f"this device has no asset {', '.join(sorted(unknown))}")
        assets = self.newer_for(order)
        if not assets:
            raise _replayed(order)
        self.require_in_time(order)
        return assets

    def admit_config(self, order: Order) -> None:
        """Its assets need not exist yet. Raises OrderRefusedError."""
        self._require_this_device(order)
        self.require_in_time(order)
        if order.number <= self._config_numbers.get(order.sequence, 0):
            raise _replayed(order)
        self._config_numbers[order.sequence] = order.number

    def require_in_time(self, order: Order) -> None:
        if not order.brings_model and order.session != self._reporter.session:
            raise OrderRefusedError("the agent has restarted since it was signed; send it again")
        expiry_s = order.expires_at_uptime_s
        if expiry_s is not None and self._reporter.uptime_s > expiry_s:
            raise OrderRefusedError("it came too late for its sender; send it again")

    def _require_this_device(self, order: Order) -> None:
        if order.group not in (None, *self._groups) or self._leaves_this_device_out(order):
            raise OrderRefusedError("it is meant for another device or group")

    def _leaves_this_device_out(self, order: Order) -> bool:
        return bool(order.devices) and self._device not in order.devices

    def _named_assets(self, order: Order) -> list[str]:
        named = set(order.assets)
        return [asset for asset in self._deployment.slots if not named or asset in named]


def _replayed(order: Order) -> OrderRefusedError:
    return OrderRefusedError(f"number {order.number} is replayed, or older than the last")
