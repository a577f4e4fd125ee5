"""Reading stored arrays, which may hold anything."""

from typing import Any

import numpy as np

from arraywood._arrays import Array


def require(condition: Any, fault: str) -> None:
    """Raise ValueError about the stored trees unless `condition` holds."""
    if not condition:
        raise ValueError(f"The stored trees are invalid: {fault}.")


def stored_array(
    packed: dict[str, Any], name: str, kinds: str, shape: tuple[int | None, ...]
) -> Array:
    """Return one array, of one of these dtype kinds and this shape, where None is any size."""
    array = packed.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"The stored trees are invalid: {name} is absent or has the wrong dtype.")
    sizes_match = all(want in (None, size) for want, size in zip(shape, array.shape, strict=False))
    require(array.ndim == len(shape) and sizes_match, f"{name} has the wrong shape")
    return np.asarray(array)


def narrowed(values: Array) -> Array:
    """Return non-negative integers in the smallest type that holds them; floats as they are."""
    if values.dtype.kind == "f":
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))
