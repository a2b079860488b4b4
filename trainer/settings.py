"""Training settings. Every one has a default; configs/train.yaml shows them."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from firmware_bridge.settings import Settings


class AugmentationSettings(Settings):
    examples: int = Field(default=8000, ge=100)
    """The fewest training windows to draw; a large data set gets more."""
    noisy_share: float = Field(default=0.65, ge=0, le=1)
    noise_snr_db: tuple[float, float] = (-8.0, 15.0)
    speed_change: float = Field(default=0.2, ge=0, le=0.5)
    colouring_db: NonNegativeFloat = 3.0


class TeacherSettings(Settings):
    name: Literal["committee", "attention", "bilstm", "manifold", "auto"] = "committee"
    epochs: PositiveInt = 10
    warm_up_epochs: int = Field(default=3, ge=0)
    width: PositiveInt = 64
    heads: PositiveInt = 8
    layers: int = Field(default=2, ge=0)
    lstm: bool = True
    contrastive_weight: tuple[NonNegativeFloat, NonNegativeFloat] = (0.5, 0.1)
    contrastive_temperature: PositiveFloat = 0.1
    smote_share: float = Field(default=0.7, ge=0, le=1)
    smote_neighbours: PositiveInt = 5

    @model_validator(mode="after")
    def _require_consistency(self) -> "TeacherSettings":
        if self.width % self.heads or self.width < 8 * self.heads:
            raise ValueError("width must be a multiple of heads, with at least 8 for each")
        if self.layers == 0 and self.name != "bilstm":
            raise ValueError("only the bilstm teacher can do without attention layers")
        if self.warm_up_epochs >= self.epochs:
            raise ValueError("warm_up_epochs must be fewer than epochs")
        return self


class StudentSettings(Settings):
    epochs: PositiveInt = 12
    width: PositiveInt = 64
    temperature: PositiveFloat = 3.0
    teacher_weight: float = Field(default=0.5, ge=0, le=1)


class TrainingSettings(Settings):
    seed: int = Field(default=0, ge=0, lt=2**32)
    batch_size: int = Field(default=64, ge=8)
    learning_rate: PositiveFloat = 1e-3
    validation_share: float = Field(default=0.25, gt=0, le=0.5)
    augmentation: AugmentationSettings = Field(default_factory=AugmentationSettings)
    teacher: TeacherSettings = Field(default_factory=TeacherSettings)
    student: StudentSettings = Field(default_factory=StudentSettings)
