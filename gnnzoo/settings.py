"""The base of every group of settings: frozen, typed, and strict about unknown keys."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from gnnzoo.errors import GnnzooError, unknown


class Settings(BaseModel):
    """A group of settings. Subclasses declare each one as a typed field, with its default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        """Return the settings that a user's `values` give.

        Args:
            values: The settings by key. Those left out take their defaults.
            section: The group's name, so that a message can name a bad value as `section.key`.

        Raises:
            GnnzooError: If a key is unknown, or a value does not fit it.
        """
        for key in values:
            if key not in cls.model_fields:
                known = (f"{section}.{name}" for name in cls.model_fields)
                raise unknown("key", f"{section}.{key}", known)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise GnnzooError(f"{section}: {reason}") from None
            key = f"{section}.{problem['loc'][0]}"
            if problem["type"] == "missing":
                raise GnnzooError(f"{key} has no default, so it must be set") from None
            raise GnnzooError(f"{key}={problem['input']!r}: {reason}") from None
