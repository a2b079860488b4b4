"""Settings that were pushed, as the device stores them, and how they lie over its own file."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from agent.live.changeable import (
    Wiring,
    edition_of,
    key_of,
    not_as_sent,
    point_place,
    require_changeable,
    wiring_of,
)
from agent.live.config import AgentConfig, AssetConfig
from agent.messages.orders import Fixed, SentAsset
from firmware_bridge.errors import InputError
from firmware_bridge.settings import parse_settings
from firmware_bridge.sources.source import SensorSource

FORMAT_VERSION = 1
FILE = "settings"

_PUSHES_KEPT = 5


class Loan(BaseModel):
    """A fixed value, by where the device's file has it. An edit there is thus followed."""

    asset: str
    place: str
    channels: tuple[str, ...] | None = None
    """In place of the lender's."""


class Push(BaseModel):
    """What one order has made of one asset."""

    number: int
    config: str
    order: str
    on_probation: bool = True
    settings: dict[str, Any] | None = None
    """None removes the asset."""
    loans: dict[str, Loan] = Field(default_factory=dict)


class AssetPushes(BaseModel):
    editions: list[str] = Field(default_factory=list)
    """Of the asset in the device's file, those that are older than the last push."""
    history: list[Push] = Field(min_length=1)
    """Oldest first. The last is in force, and under them all lies the file."""


class Wired(NamedTuple):
    config: AssetConfig
    wiring: Wiring

    @classmethod
    def of(cls, written: AssetConfig) -> "Wired":
        return cls(written, wiring_of(written))

    def rewired_from(self, other: "Wired") -> str | None:
        """A place that differs. A point may be renamed, but the baseline has the sources' order."""
        own, others = self._by_position(), other._by_position()
        return next((place for place in own | others if own.get(place) != others.get(place)), None)

    def _by_position(self) -> Wiring:
        points = [name for name, point in self.config.points.items() if point.has_own_source]
        places = {point_place(name): f"point source {n + 1}" for n, name in enumerate(points)}
        return {places.get(place, place): fixed for place, fixed in self.wiring.items()}


class Pushes(BaseModel):
    assets: dict[str, AssetPushes] = Field(default_factory=dict)

    @property
    def in_force(self) -> dict[str, Push]:
        return {name: record.history[-1] for name, record in self.assets.items()}

    def each(self) -> Iterator[tuple[str, Push]]:
        return ((name, push) for name, record in self.assets.items() for push in record.history)

    def add(self, name: str, push: Push, editions: list[str]) -> None:
        earlier = self.assets[name].history if name in self.assets else []
        history = [*earlier, push][-_PUSHES_KEPT:]
        self.assets[name] = AssetPushes(editions=editions, history=history)

    def undo(self, name: str) -> None:
        self.assets[name].history.pop()
        if not self.assets[name].history:
            del self.assets[name]

    def give_way_to(self, file: AgentConfig) -> None:
        """An edit of an asset in the file is the newer decision."""
        for name, record in list(self.assets.items()):
            if (edition := edition_of(file.assets.get(name))) in record.editions:
                record.editions = [edition]
            else:
                del self.assets[name]

    def over(self, file: AgentConfig) -> tuple[dict[str, Wired], dict[str, str]]:
        """The assets to run and, by asset, why a push does not fit the file and is left out."""
        own = {name: Wired.of(asset) for name, asset in file.assets.items()}
        assets, misfits = dict(own), {}
        for name, push in self.in_force.items():
            if push.settings is None:
                assets.pop(name, None)
                continue
            try:
                assets[name] = _built(name, push.settings, push.loans, own)
            except InputError as error:
                misfits[name] = str(error)
        if not assets:
            return own, misfits | dict.fromkeys(own, "it would leave no asset to monitor")
        return assets, misfits


def loans_for(
    name: str, sent: SentAsset, file: Mapping[str, Wiring], before: Push | None
) -> dict[str, Loan]:
    """Finds each fixed value in the device's file. One that is left out stays as it is."""
    require_changeable(name, sent.settings)
    held = {place: Loan(asset=name, place=place) for place in file.get(name, ())}
    held |= before.loans if before else {}
    points = {point_place(point) for point in sent.settings.get("points", {})}
    loans = {place: loan for place, loan in held.items() if place in points or "." not in place}
    others = [Loan(asset=asset, place=place) for asset in file for place in file[asset]]
    for place, wanted in sent.fixed.items():
        for loan in filter(None, [held.get(place), *held.values(), *others]):
            lent = file.get(loan.asset, {}).get(loan.place)
            if lent and (key_of(loan.place), lent.digest) == (key_of(place), wanted.digest):
                channels = None if wanted.channels == lent.channels else wanted.channels
                loans[place] = Loan(asset=loan.asset, place=loan.place, channels=channels)
                break
        else:
            raise not_as_sent(f"{name}: {place}")
        if name in file and "." not in place and wanted != file[name].get(place):
            raise not_as_sent(f"{name}: {place}")
    if "source" not in loans:
        raise InputError(f"{name} is new to this device, so give it one of the device's sources")
    # An asset of the file takes these from there, including those that are added to it later.
    return {place: loan for place, loan in loans.items() if name not in file or "." in place}


def _built(
    name: str, settings: dict[str, Any], loans: dict[str, Loan], file: Mapping[str, Wired]
) -> Wired:
    require_changeable(name, settings)
    own = file[name].wiring if name in file else {}
    loans = {place: Loan(asset=name, place=place) for place in own if "." not in place} | loans
    lent = {place: _lent(f"{name}: {place}", loan, file) for place, loan in loans.items()}
    values = {place: value for place, (value, _) in lent.items()}
    points = {
        point: given | {"source": values.pop(point_place(point), None)}
        for point, given in settings.get("points", {}).items()
    }
    config = parse_settings(AssetConfig, settings | values | {"points": points}, name)
    return Wired(config, {place: fixed for place, (_, fixed) in lent.items()})


def _lent(origin: str, loan: Loan, file: Mapping[str, Wired]) -> tuple[object, Fixed]:
    if loan.asset not in file or loan.place not in file[loan.asset].wiring:
        raise InputError(f"{origin} is {loan.asset}'s {loan.place}, which the file no longer has")
    lender, fixed = file[loan.asset].config, file[loan.asset].wiring[loan.place]
    of_points = {point_place(name): point.source for name, point in lender.points.items()}
    value = (vars(lender) | of_points).get(loan.place)
    if loan.channels is None:
        return value, fixed
    if not (isinstance(value, SensorSource) and all(map(str.isdecimal, loan.channels))):
        raise InputError(f"{origin}: only a sensor has other channels to give, counted from 0")
    source = value.model_copy(update={"channels": tuple(map(int, loan.channels))})
    return source, Fixed(digest=fixed.digest, channels=loan.channels)
