"""The entries of a block's segments, and sorting them all at once.

Each segment owns a range of *codes*, and an entry's code is the start of that range plus its rank.
A *key* is a code with the entry's sample in its low bits. So one plain sort of the keys orders
every segment by value and carries the samples along, with no argsort. Two segments with the ranks
2, 0 and 1, 0 in columns of three values have the codes 2, 0 and 4, 3, which sort to 0, 2 | 3, 4.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from arraywood._cart.criteria import Classes, Target
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.state import Frontier
from arraywood._utils.arrays import Array, bounds_of


class Segments(NamedTuple):
    """Which feature of which node each segment is, as arrays of shape (segments,)."""

    node: Array
    #: The feature's place among those that the node scans.
    draw: Array
    feature: Array
    #: Where each segment's entries begin, as (segments + 1,).
    bounds: Array

    def spread(self, per_segment: Array) -> Array:
        """Repeat a (segments,) array to (entries,)."""
        return per_segment.repeat(self.bounds[1:] - self.bounds[:-1])


class UnsortedSegments(NamedTuple):
    """Every entry of some segments, in row order: (entries,) ranks or values, and samples."""

    segments: Segments
    x: Array
    sample: Array


class Entries(NamedTuple):
    """(outputs, entries) targets and (entries,) weights; perhaps their samples."""

    target: Array
    weight: Array
    sample: Array | None

    @classmethod
    def of(cls, block: Frontier, sample: Array) -> "Entries":
        """Look up (entries,) samples."""
        weight = block.weight.astype(block.sums.weight.dtype, copy=False).take(sample, mode="wrap")
        return cls(block.target.take(sample, axis=1, mode="wrap"), weight, sample)


class SortedSegments(NamedTuple):
    """Entries in order of value, segment by segment. Empty segments are left out.

    The samples at a column's lowest value, or at a sparse zero, need not be listed: what is not
    on a cut's right is on its left. Negative sparse values form a segment of their own that is
    *mirrored*: it runs from zero downwards, so that the zeros again come before all its entries.
    """

    segments: Segments
    entries: Entries
    #: The (entries,) codes, and each segment's (segments,) code of rank 0.
    code: Array
    zero_code: Array
    #: Flags the (segments,) that are mirrored.
    is_mirrored: Array | None = None

    def rank(self, entry: Array, segment: Array) -> Array:
        """Return the ranks of (n,) entries, which are in (n,) segments."""
        return np.abs(self.code.take(entry) - self.zero_code.take(segment))


@dataclass(slots=True)
class KeyFormat:
    """The low bits of a key: the sample's position; or for speed, its class and its weight."""

    sample_bits: int
    weight_bits: int | None = None

    @classmethod
    def narrowest(cls, block: Frontier, target: Target) -> Self:
        """Return the format that needs the fewest bits and lookups."""
        if (
            isinstance(target, Classes)
            and len(target.y) == 1
            and block.sums.weight_exponent is None
        ):
            weight_bits = int(block.weight.max()).bit_length()
            packed_bits = (target.n_classes[0] - 1).bit_length() + weight_bits
            if packed_bits <= tuning.MAX_PACKED_BITS:
                return cls(packed_bits, weight_bits)
        return cls.by_position(block)

    @classmethod
    def by_position(cls, block: Frontier) -> Self:
        """Return the format that keeps equal values in row order."""
        return cls((len(block.row) - 1).bit_length())

    def dtype(self, n_codes: int) -> type[np.integer[Any]]:
        """Return the smaller integer type that holds keys with this many codes."""
        bits = self.sample_bits + int(n_codes).bit_length()
        if bits > 63:
            raise ValueError(f"X is too large: a sort key would need {bits} bits, above 63.")
        return np.int32 if bits <= 31 else np.int64

    def low_bits(self, block: Frontier, dtype: type[np.integer[Any]]) -> Array:
        """Return the (samples,) low bits of a block's keys."""
        if self.weight_bits is None:
            return np.arange(len(block.row), dtype=dtype)
        packed = block.target[0].astype(dtype)
        packed <<= self.weight_bits
        packed |= block.weight
        return packed

    def unpack(self, keys: Array, block: Frontier) -> tuple[Entries, Array]:
        """Return the entries and the codes in (entries,) keys."""
        return self.entries(keys & ((1 << self.sample_bits) - 1), block), keys >> self.sample_bits

    def entries(self, low_bits: Array, block: Frontier) -> Entries:
        """Return the entries that have these (entries,) low bits, which are used up."""
        if self.weight_bits is None:
            return Entries.of(block, low_bits.astype(np.intp, copy=False))
        label = low_bits.astype(np.int32, copy=False)
        weight = label & ((1 << self.weight_bits) - 1)
        label >>= self.weight_bits
        return Entries(label[None], weight, None)


def sort_segments(
    unsorted: UnsortedSegments, n_distinct: Array, form: KeyFormat, block: Frontier
) -> SortedSegments:
    """Sort listed segments. `n_distinct` is (features,)."""
    segments = unsorted.segments
    zero_code = bounds_of(n_distinct.take(segments.feature))
    dtype = form.dtype(zero_code[-1])
    keys = segments.spread(zero_code[:-1].astype(dtype))
    np.add(keys, unsorted.x, out=keys, casting="unsafe")
    keys <<= form.sample_bits
    keys |= form.low_bits(block, dtype).take(unsorted.sample, mode="wrap")
    keys.sort()
    return SortedSegments(segments, *form.unpack(keys, block), zero_code[:-1])
