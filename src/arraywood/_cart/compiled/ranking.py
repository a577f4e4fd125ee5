"""Ranking dense columns for the kernels, which read a row's ranks side by side."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array, bounds_of, ranges
from arraywood._cart.compiled import tuning
from arraywood._cart.compiled.jit import run
from arraywood._cart.compiled.primitives import pointers
from arraywood._cart.data.dense import RowMajorColumns, rank_by_sorting

#: Cells that are sorted at once; few enough for the cache.
_CELLS = 1 << 17


class _Table(NamedTuple):
    """X and its ranks, row by row; and for each feature, its range and its part of `rank_of`."""

    x: Array
    lowest: Array
    highest: Array
    start: Array
    rank_of: Array
    ranks: Array


def rank_by_row(X: Array, n_threads: int, *, random_cuts: bool = False) -> RowMajorColumns:
    """Do as `data.dense.rank_dense`.

    Whole numbers in a narrow range are ranked through a table of that range. NumPy sorts the rest.
    """
    n_rows, n_features = X.shape
    step = max(1, 8 * _CELLS // n_features)
    lowest, highest = np.full((2, n_features), [[np.inf], [-np.inf]])
    start = np.zeros(n_features, np.int64)
    rank_of = np.zeros(1, np.int32)

    def over_rows(stage: int, ranks: Array | None = None) -> None:
        for first in range(0, n_rows, step):
            x = np.require(X[first : first + step], np.float64, ["C", "A", "E"]).ravel()
            out = np.empty(0 if ranks is None else len(x), np.int32)
            run(_visit_cells, "rows", x, lowest, highest, start, rank_of, out, stage, n_inputs=1)
            if ranks is not None:
                ranks[first : first + step] = out.reshape(-1, n_features)

    over_rows(0)
    with np.errstate(over="ignore"):
        is_counted = highest - lowest < max(n_rows // 2, 256)
    lowest[~is_counted] = highest[~is_counted] = 0
    bounds = bounds_of((highest - lowest).astype(np.int64) + 1)
    start = bounds[:-1]
    rank_of = np.zeros(bounds[-1], np.int32)
    if is_counted.any():
        over_rows(1)
    present = rank_of.nonzero()[0]
    feature = bounds.searchsorted(present, "right") - 1
    present, feature = present[is_counted.take(feature)], feature[is_counted.take(feature)]
    sizes = np.bincount(feature, minlength=n_features)
    rank_of[present] = np.arange(len(present)) - bounds_of(sizes).take(feature)

    most = max(sizes.max(), 0 if is_counted.all() else n_rows)
    ranks = np.empty((n_rows, n_features), np.min_scalar_type(most - 1))
    if is_counted.any():
        over_rows(2, ranks)
    # Each sorted column gets room for a value in every row, and the gaps are closed at the end.
    room = bounds_of(np.where(is_counted, sizes, n_rows))
    values = np.empty(room[-1], X.dtype)
    values[room.take(feature) + rank_of.take(present)] = lowest.take(feature) + (
        present - start.take(feature)
    )
    _sort_columns(X, (~is_counted).nonzero()[0], ranks, values, room, sizes, n_threads)
    offsets = bounds_of(sizes)
    for each in (offsets != room)[:-1].nonzero()[0].tolist():
        values[offsets[each] : offsets[each + 1]] = values[room[each] : room[each] + sizes[each]]
    values = (
        values[: offsets[-1]].copy() if 2 * offsets[-1] < len(values) else values[: offsets[-1]]
    )
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    table = ranks.ravel()
    if table.nbytes <= tuning.BOTH_ORDERS_BYTES:
        table = np.empty(2 * ranks.size, ranks.dtype)
        table[: ranks.size] = ranks.ravel()
        table[ranks.size :].reshape(n_features, n_rows)[:] = ranks.T
    values_by_row = np.require(X, np.float64, ["C", "W"]) if random_cuts else None
    return RowMajorColumns(n_rows, values, offsets, table, values_by_row)


def _sort_columns(
    X: Array,
    features: Array,
    ranks: Array,
    values: Array,
    room: Array,
    sizes: Array,
    n_threads: int,
) -> None:
    """Fill in the ranks, the values and the numbers of values of (n,) features."""

    def sort(some: Array) -> None:
        part_ranks, part_values, sizes[some] = rank_by_sorting(X.T[some])
        ranks.T[some] = part_ranks
        values[ranges(room[some], sizes[some])] = part_values

    width = max(1, _CELLS // len(X))
    parts = [features[first : first + width] for first in range(0, len(features), width)]
    if n_threads == 1 or len(parts) < 2:
        for part in parts:
            sort(part)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(sort, parts))


def _visit_cells(
    x: Array, lowest: Array, highest: Array, start: Array, rank_of: Array, ranks: Array, stage: int
) -> None:
    """Widen each feature's range; at stage 1, mark its values; at stage 2, look up their ranks."""
    table = pointers(_Table(x, lowest, highest, start, rank_of, ranks))
    n_features = len(lowest)
    for first in range(0, len(x), n_features):
        if stage == 0:
            for feature in range(n_features):
                value = table.x[first + feature]
                # Anything but a small whole number makes the range endless.
                is_whole = (value == np.floor(value)) & (abs(value) < 2**31)
                table.lowest[feature] = min(table.lowest[feature], value if is_whole else 0.0)
                table.highest[feature] = max(table.highest[feature], value if is_whole else np.inf)
            continue
        for feature in range(n_features):
            low = table.lowest[feature]
            value = table.x[first + feature] if table.highest[feature] > low else low
            cell = table.start[feature] + int(value - low)
            if stage == 1:
                table.rank_of[cell] = 1
            else:
                table.ranks[first + feature] = table.rank_of[cell]
