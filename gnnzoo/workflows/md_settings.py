"""What decides a trajectory. The number of steps does not: more of them extend it."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from gnnzoo.settings import Settings

TEMPERATURE = 300.0
FRICTION = 0.01
LONGEST_TIMESTEP = 100.0


class DynamicsSettings(Settings):
    ensemble: Literal["langevin", "nve"]
    temperature: float | None = Field(ge=0)  # K; None keeps the stored momenta at constant energy
    timestep: float = Field(gt=0, le=LONGEST_TIMESTEP)  # fs
    friction: float = Field(ge=0)  # 1/fs
    supercell: tuple[PositiveInt, PositiveInt, PositiveInt]
    interval: int = Field(ge=1)
    seed: int = Field(ge=0)

    @model_validator(mode="after")
    def _friction_fits(self) -> Self:
        if self.ensemble == "nve" and self.friction:
            raise ValueError("there is no --friction at constant energy")
        if self.ensemble == "langevin" and not self.friction:
            raise ValueError("Langevin dynamics needs friction; --ensemble nve has none")
        if self.friction > 1:
            raise ValueError(f"--friction is in 1/fs, so {self.friction:g} would stop all motion")
        return self
