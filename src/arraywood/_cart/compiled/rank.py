"""Ranking dense columns for the kernels, which read a row's ranks side by side."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from arraywood._arrays import Array, bounds_of, ranges
from arraywood._cart.compiled import tuning
from arraywood._cart.data.dense import DenseColumns, rank_by_sorting
from arraywood._jit.intrinsics import rint
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import Buffer, Int32, Struct

#: The three passes over X.
_FIND_RANGES, _MARK_VALUES, _LOOK_UP_RANKS = range(3)


class _Table(Struct):
    """Some rows of X, and a table with a cell for every whole number in each feature's range."""

    stage: int
    x: Buffer[float]
    ranks: Buffer[Int32]
    #: For each feature: its range, and where its cells begin.
    lowest: Buffer[float]
    highest: Buffer[float]
    start: Buffer[int]
    #: First whether the number occurs, then its rank.
    cells: Buffer[Int32]


def rank_dense(X: Array, n_threads: int) -> DenseColumns:
    """Rank the columns of a (rows, features) float matrix.

    Whole numbers in a narrow range are ranked through a table of that range. NumPy sorts the rest.
    """
    n_rows, n_features = X.shape
    step = max(1, 8 * tuning.RANKED_CELLS // n_features)
    lowest, highest = np.full((2, n_features), [[np.inf], [-np.inf]])
    start = np.zeros(n_features, np.int64)
    cells = np.zeros(1, np.int32)

    def over_rows(stage: int, ranks: Array | None = None) -> None:
        for first in range(0, n_rows, step):
            x = np.require(X[first : first + step], np.float64, ["C", "A"])
            out = np.empty(0 if ranks is None else x.shape, np.int32)
            VISIT_CELLS(
                _Table(
                    stage=stage,
                    x=x,
                    ranks=out,
                    lowest=lowest,
                    highest=highest,
                    start=start,
                    cells=cells,
                )
            )
            if ranks is not None:
                ranks[first : first + step] = out

    over_rows(_FIND_RANGES)
    with np.errstate(over="ignore"):
        is_counted = highest - lowest < max(n_rows // 2, 256)
    lowest[~is_counted] = highest[~is_counted] = 0
    bounds = bounds_of((highest - lowest).astype(np.int64) + 1)
    start = bounds[:-1]
    cells = np.zeros(bounds[-1], np.int32)
    if is_counted.any():
        over_rows(_MARK_VALUES)
    present = cells.nonzero()[0]
    feature = bounds.searchsorted(present, "right") - 1
    present, feature = present[is_counted.take(feature)], feature[is_counted.take(feature)]
    sizes = np.bincount(feature, minlength=n_features)
    cells[present] = np.arange(len(present)) - bounds_of(sizes).take(feature)

    most = max(sizes.max(), 0 if is_counted.all() else n_rows)
    ranks = np.empty((n_rows, n_features), np.min_scalar_type(most - 1))
    if is_counted.any():
        over_rows(_LOOK_UP_RANKS, ranks)
    # Each sorted column gets room for a value in every row, and the gaps are closed at the end.
    firsts = bounds_of(np.where(is_counted, sizes, n_rows))
    values = np.empty(firsts[-1], X.dtype)
    counted = lowest.take(feature) + (present - start.take(feature))
    values[firsts.take(feature) + cells.take(present)] = counted
    _sort_columns(X, (~is_counted).nonzero()[0], ranks, values, firsts, sizes, n_threads)
    offsets = bounds_of(sizes)
    for each in (offsets != firsts)[:-1].nonzero()[0].tolist():
        values[offsets[each] : offsets[each + 1]] = values[firsts[each] :][: sizes[each]]
    is_mostly_gaps = 2 * offsets[-1] < len(values)
    values = values[: offsets[-1]].copy() if is_mostly_gaps else values[: offsets[-1]]
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    return DenseColumns(n_rows, values, offsets, ranks.T)


def _sort_columns(
    X: Array,
    features: Array,
    ranks: Array,
    values: Array,
    firsts: Array,
    sizes: Array,
    n_threads: int,
) -> None:
    """Fill in the ranks, the values and the numbers of values of (n,) features."""

    def sort(some: Array) -> None:
        part_ranks, part_values, sizes[some] = rank_by_sorting(X.T[some])
        ranks.T[some] = part_ranks
        values[ranges(firsts[some], sizes[some])] = part_values

    width = max(1, tuning.RANKED_CELLS // len(X))
    parts = [features[first : first + width] for first in range(0, len(features), width)]
    if n_threads == 1 or len(parts) < 2:
        for part in parts:
            sort(part)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(sort, parts))


def _visit_cells(table: _Table) -> None:
    """Make one of the three passes over the rows."""
    n_features = len(table.lowest)
    for first in range(0, len(table.x), n_features):
        row = table.x[first:]
        if table.stage == _FIND_RANGES:
            for feature in range(n_features):
                value = row[feature]
                # Anything but a small whole number makes the range endless.
                is_whole = (value == rint(value)) & (abs(value) < 2**31)
                table.lowest[feature] = min(table.lowest[feature], value if is_whole else 0.0)
                table.highest[feature] = max(table.highest[feature], value if is_whole else np.inf)
            continue
        for feature in range(n_features):
            low = table.lowest[feature]
            value = row[feature] if table.highest[feature] > low else low
            cell = table.start[feature] + int(value - low)
            if table.stage == _MARK_VALUES:
                table.cells[cell] = 1
            else:
                table.ranks[first + feature] = table.cells[cell]


VISIT_CELLS = Kernel(_visit_cells)
