"""Bootstrap samples: the very rows that NumPy's ``RandomState``, and so scikit-learn, would draw.

That generator is the Mersenne Twister (Matsumoto and Nishimura, 1998), whose stream NumPy has
frozen. It renews its 624 words of state all at once, and scrambles each into one output.
"""

from weakref import WeakKeyDictionary

import numpy as np

from arraywood._cart.draws import RowSampler
from arraywood._jit.intrinsics import inline
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Int32, Struct, UInt32
from arraywood._utils.arrays import Array

#: The words of the state, and how far apart the two lie that are mixed.
_N_WORDS, _LAG = 624, 397
_TOP_BIT, _LOW_32 = 1 << 31, (1 << 32) - 1


class _Draws(Struct):
    """The draws of some trees."""

    seeds: Buffer[int]
    n_draws: int
    n_units: int
    #: `RowSampler.cumulative_chances`, and their `_guide_table`. Empty if all chances are equal.
    cumulative: Buffer[float]
    guide: Buffer[Int32]
    #: The generator's state, followed by its latest outputs.
    words: Buffer[UInt32]
    #: The (trees, units) result, at first all zero.
    times: Buffer[Int32]


def count_draws(sampler: RowSampler, seeds: Array) -> Array:
    """Do as `RowSampler.count_draws`."""
    by_weight = sampler.draws_by_weight
    times = np.zeros((len(seeds), sampler.n_units), np.int32)
    draws = _Draws(
        seeds=seeds.astype(np.int64),
        n_draws=sampler.n_draws or 0,
        n_units=sampler.n_units,
        cumulative=sampler.cumulative_chances if by_weight else np.empty(0),
        guide=_guide_table(sampler) if by_weight else np.empty(0, np.int32),
        words=np.empty(2 * _N_WORDS, np.uint32),
        times=times,
    )
    COUNT_DRAWS(draws)
    return times


def _guide_table(sampler: RowSampler) -> Array:
    """Return where to begin the search for a chance in each of 2**k equal parts of [0, 1).

    The search then takes about one step, not one for each bit (Chen and Asau, 1974).
    """
    if (guide := _GUIDES.get(sampler)) is None:
        n_parts = 1 << (sampler.n_rows - 1).bit_length()
        first = sampler.cumulative_chances.searchsorted(np.arange(n_parts) / n_parts, "right")
        guide = _GUIDES[sampler] = first.astype(np.int32)
    return guide


def _count_draws(draws: _Draws) -> None:
    for tree in range(len(draws.seeds)):
        _seed(draws.words, draws.seeds[tree])
        times, n_wanted = draws.times[tree * draws.n_units :], draws.n_draws
        while n_wanted:
            _renew(draws.words)
            outputs = draws.words[_N_WORDS:]
            n_found = _by_chance(draws, outputs) if len(draws.guide) else _evenly(draws, outputs)
            for index in range(min(n_found, n_wanted)):
                times[outputs[index]] += 1
            n_wanted -= min(n_found, n_wanted)


def _evenly(draws: _Draws, outputs: Buffer[int]) -> int:
    """Replace the outputs by units, as ``randint`` does, and return how many there are.

    It keeps just enough bits for the last unit, and passes over the numbers that are too large.
    """
    mask = n_found = 0
    while mask < draws.n_units - 1:
        mask = 2 * mask + 1
    for index in range(_N_WORDS):
        unit = outputs[n_found] = outputs[index] & mask
        n_found += unit < draws.n_units
    return n_found


def _by_chance(draws: _Draws, outputs: Buffer[int]) -> int:
    """Do as `_evenly`, but as ``choice`` does: two outputs make a float of 53 bits in [0, 1)."""
    for index in range(_N_WORDS // 2):
        bits = (outputs[2 * index] >> 5 << 26) + (outputs[2 * index + 1] >> 6)
        share = bits * 2.0**-53
        row = draws.guide[int(share * len(draws.guide))]
        while draws.cumulative[row] <= share:
            row += 1
        outputs[index] = row
    return _N_WORDS // 2


def _seed(words: Buffer[int], seed: int) -> None:
    word = seed
    for index in range(_N_WORDS):
        words[index] = word
        word = (1812433253 * (word ^ word >> 30) + index + 1) & _LOW_32


def _renew(words: Buffer[int]) -> None:
    """Advance the state, and write the next outputs after it."""
    # The state is a ring. Three stretches spare a remainder, and so become vector instructions.
    for index in range(_N_WORDS - _LAG):
        words[index] = _twisted(words[index], words[index + 1], words[index + _LAG])
    for index in range(_N_WORDS - _LAG, _N_WORDS - 1):
        words[index] = _twisted(words[index], words[index + 1], words[index + _LAG - _N_WORDS])
    words[_N_WORDS - 1] = _twisted(words[_N_WORDS - 1], words[0], words[_LAG - 1])
    for index in range(_N_WORDS):
        word = words[index] ^ words[index] >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        words[_N_WORDS + index] = word ^ word >> 18


@inline
def _twisted(word: int, following: int, lagged: int) -> int:
    joined = word & _TOP_BIT | following & (_TOP_BIT - 1)
    return lagged ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF


COUNT_DRAWS = Kernel(_count_draws)
_GUIDES: WeakKeyDictionary[RowSampler, Array] = WeakKeyDictionary()
