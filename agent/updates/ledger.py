"""What the device remembers of updates, and the bundles that it keeps for them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel, Field

from agent.models.bundle import Bundle, read_bundle
from agent.state_folder import StateFolder
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError, ModelRejectedError, OrderRefusedError

FORMAT_VERSION = 1

_FILE = "updates"
_ROLLBACKS_KEPT = 256


class Pushed(BaseModel):
    sha256: str
    model_id: str
    order: str


class AssetRecord(BaseModel):
    configured: str = ""
    """The model that the config named when these were pushed."""
    history: list[Pushed] = Field(default_factory=list)
    """Oldest first. The last is active, and under them all lies the configured model."""
    shadow: Pushed | None = None
    on_probation: bool = False
    unclean_starts: int = 0
    numbers: dict[str, int] = Field(default_factory=dict)
    """By kind of order, the highest number that has been carried out."""


class Records(BaseModel):
    assets: dict[str, AssetRecord] = Field(default_factory=dict)
    attempts: dict[str, int] = Field(default_factory=dict)
    """By order, how often loading its model has begun and not ended."""
    rolled_back: dict[str, int] = Field(default_factory=dict)
    """By bundle, the number up to which orders for it are void. It holds for new assets too."""


class Ledger:
    def __init__(self, folder: StateFolder) -> None:
        self.records = Records()
        self.downloads = folder.path / "downloads"
        self._folder = folder
        self._bundles = folder.path / "models"
        folder.load(_FILE, FORMAT_VERSION, self._restore)

    def of(self, asset: str) -> AssetRecord:
        return self.records.assets.setdefault(asset, AssetRecord())

    def note_rolled_back(self, asset: str, dropped: Iterable[Pushed | None]) -> None:
        void, number = self.records.rolled_back, self.of(asset).numbers.get("model", 0)
        for pushed in filter(None, dropped):
            void[pushed.sha256] = max(number, void.pop(pushed.sha256, 0))
        self.records.rolled_back = dict(list(void.items())[-_ROLLBACKS_KEPT:])

    def save(self) -> bool:
        return self._folder.save(_FILE, FORMAT_VERSION, self.records.model_dump())

    @contextmanager
    def changing(self) -> Iterator[None]:
        """A change that cannot be saved is undone. Raises OrderRefusedError."""
        before = self.records.model_copy(deep=True)
        yield
        if not self.save():
            self.records = before
            raise OrderRefusedError("the device cannot write to its disk")

    def keep_bundle(self, sha256: str, content: bytes) -> None:
        """Raises OrderRefusedError."""
        try:
            self._bundles.mkdir(exist_ok=True)
            write_atomically(self._bundles / f"{sha256}.gwm", content)
        except (OSError, InputError) as error:
            raise OrderRefusedError(f"the device cannot store the bundle: {error}") from error

    def bundle(self, sha256: str) -> Bundle:
        """Raises ModelRejectedError."""
        bundle = read_bundle(self._bundles / f"{sha256}.gwm")
        if bundle.sha256 != sha256:
            raise ModelRejectedError(f"{bundle.origin} has changed on the disk")
        return bundle

    def remove_unused_files(self) -> None:
        pushed = (p for a in self.records.assets.values() for p in (*a.history, a.shadow) if p)
        used = {f"{one.sha256}.gwm" for one in pushed}
        for file in (*self._bundles.glob("*"), *self.downloads.glob("*")):
            if file.name not in used:
                with suppress(OSError):
                    file.unlink()

    def _restore(self, saved: dict[str, Any]) -> None:
        self.records = Records.model_validate(saved)
