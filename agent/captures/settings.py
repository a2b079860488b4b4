"""How much signal a capture holds, and how many are kept."""

from pydantic import Field, PositiveFloat

from firmware_bridge.settings import Settings

MAX_CAPTURE_BYTES = 24_000_000
PIECE_BYTES = 45_000
"""As base64, a piece stays under the 64 kB that small brokers allow."""


class CaptureSettings(Settings):
    before_s: float = Field(default=3.0, ge=0, le=60)
    after_s: float = Field(default=2.0, ge=0, le=60)
    store_mb: PositiveFloat = 200.0
