"""Reading stored values, none of which is trusted: the kernels check no index."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from arraywood._utils.arrays import Array

LARGEST = sys.float_info.max
#: The least and the most that an array may hold.
FINITE, NOT_NEGATIVE, SHARE = (-LARGEST, LARGEST), (0, LARGEST), (0, 1)
POSITIVE = np.nextafter(0, 1), LARGEST


class Stored(dict[str, Any]):
    """Stored values by name. One that an earlier format lacked reads as None."""

    def __missing__(self, name: str) -> None:
        return None

    def array(
        self,
        name: str,
        kinds: str,
        shape: tuple[int | None, ...],
        within: tuple[float, float] | None = FINITE,
    ) -> Array:
        """Return an array of one of these dtype kinds and this shape, where None is any size."""
        array = self[name]
        is_array = isinstance(array, np.ndarray) and array.dtype.kind in kinds
        require(is_array, f"{name} is absent or has the wrong dtype")
        fits = all(want in (None, size) for want, size in zip(shape, array.shape, strict=False))
        require(array.ndim == len(shape) and fits, f"{name} has the wrong shape")
        if within and array.size:
            is_within = within[0] <= float(array.min()) and float(array.max()) <= within[1]
            require(is_within, f"{name} is out of range or not finite")
        return np.asarray(array)

    def optional(self, name: str, *expected: Any) -> Array | None:
        """Return None, or what `array` does."""
        return None if self[name] is None else self.array(name, *expected)

    def part(self, name: str) -> "Stored":
        """Return the values under a name. It is empty, and so false, if there are none."""
        require(isinstance(self[name], Mapping | None), f"{name} has the wrong type")
        return Stored(self[name] or {})


def require(condition: Any, fault: str) -> None:
    """Raise ValueError unless `condition` holds."""
    if not condition:
        raise ValueError(f"The stored model is invalid: {fault}.")


def narrowed(values: Array) -> Array:
    """Return non-negative integers in the smallest type that holds them; floats as they are."""
    if values.dtype.kind == "f":
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))
