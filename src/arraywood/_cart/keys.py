"""Sort keys: segment, rank and sample packed into one integer.

A segment is one feature in one node, numbered ``slot * nodes + node`` where the slot is the
feature's place in the node's draw. One plain sort of the keys then orders every segment by
value and carries the samples along, with no argsort and no gather.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.level import Level


@dataclass(slots=True)
class KeyFormat:
    """Widths of the fields of a key, which are (segment, rank, payload) from high to low.

    With one output and small whole weights the payload is (label, weight). Otherwise it is the
    sample's position plus one, and `weight_bits` is None. A payload of 0 is a blank: an entry
    that marks a rank and weighs nothing.
    """

    rank_bits: int
    payload_bits: int
    weight_bits: int | None

    @classmethod
    def for_level(cls, level: Level, rank_bits: int, n_classes: tuple[int, ...]) -> Self:
        """Return the narrowest format that holds the samples of `level`."""
        if level.exponent is not None or len(n_classes) > 1:
            return cls(rank_bits, len(level.row).bit_length(), None)
        weight_bits = int(level.weight.max()).bit_length()
        return cls(rank_bits, (n_classes[0] - 1).bit_length() + weight_bits, weight_bits)

    @property
    def entry_bits(self) -> int:
        """Bits below the segment."""
        return self.rank_bits + self.payload_bits

    def dtype(self, n_segments: int) -> type[np.integer[Any]]:
        """Return the smaller integer type that holds keys of this many segments."""
        bits = self.entry_bits + (n_segments - 1).bit_length()
        if bits > 63:
            raise ValueError(f"X is too large: a sort key would need {bits} bits, above 63.")
        return np.uint32 if bits <= 32 else np.int64

    def payloads(self, block: Level, dtype: type[np.integer[Any]]) -> Array:
        """Return the (samples,) payloads of a block."""
        if self.weight_bits is None:
            return np.arange(1, len(block.row) + 1, dtype=dtype)
        payload = block.label[0].astype(dtype)
        payload <<= self.weight_bits
        payload |= block.weight
        return payload

    def samples(self, keys: Array, block: Level) -> tuple[Array, Array]:
        """Return the (outputs, entries) labels and (entries,) weights in (entries,) keys."""
        payload = keys & ((1 << self.payload_bits) - 1)
        if self.weight_bits is not None:
            return (payload >> self.weight_bits)[None], payload & ((1 << self.weight_bits) - 1)
        position = payload.astype(np.intp, copy=False) - 1
        return block.label.take(position, axis=1), np.append(block.weight, 0).take(position)
