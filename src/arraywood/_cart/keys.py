"""Sort keys: a value's code and its sample, packed into one integer.

A segment is one feature in one node. Each segment owns a range of codes, and a value's code is
the start of that range plus its rank. One plain sort of the keys then orders every segment by
value and carries the samples along, with no argsort and no gather.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.level import Level


class SortedKeys(NamedTuple):
    """The entries of a block, slot by slot and node by node. Empty segments are left out.

    Attributes
    ----------
    keys : ndarray of shape (entries,)
    bounds : ndarray of shape (segments + 1,)
        Where each segment's entries begin.
    node, feature, first_code : ndarray of shape (segments,)
    """

    keys: Array
    bounds: Array
    node: Array
    feature: Array
    first_code: Array


@dataclass(slots=True)
class KeyFormat:
    """The payload: the low bits of a key, which stand for its sample.

    With one output and small whole weights the payload is (label, weight). Otherwise it is the
    sample's position plus one, and `weight_bits` is None. A payload of 0 is a blank: an entry
    that marks a rank and weighs nothing.
    """

    payload_bits: int
    weight_bits: int | None

    @classmethod
    def for_level(cls, level: Level, n_classes: tuple[int, ...]) -> Self:
        """Return the narrowest format that holds the samples of `level`."""
        if level.exponent is not None or len(n_classes) > 1:
            return cls(len(level.row).bit_length(), None)
        weight_bits = int(level.weight.max()).bit_length()
        return cls((n_classes[0] - 1).bit_length() + weight_bits, weight_bits)

    def dtype(self, n_codes: int) -> type[np.integer[Any]]:
        """Return the smaller integer type that holds keys with this many codes."""
        bits = self.payload_bits + int(n_codes).bit_length()
        if bits > 63:
            raise ValueError(f"X is too large: a sort key would need {bits} bits, above 63.")
        return np.int32 if bits <= 31 else np.int64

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
        if self.weight_bits is None:
            position = payload.astype(np.intp, copy=False) - 1
            padded = np.concatenate([block.weight, np.zeros(1, block.totals.dtype)])
            return block.label.take(position, axis=1), padded.take(position)
        payload = payload.astype(np.int32, copy=False)
        weight = payload & ((1 << self.weight_bits) - 1)
        payload >>= self.weight_bits
        return payload[None], weight
