"""Ranking dense columns for the kernels, in threads.

Whole numbers in a narrow range are ranked through a table of that range, in three passes over the
rows. NumPy sorts the other columns.
"""

from math import inf

import numpy as np

from arraywood._cart import tuning
from arraywood._cart.ranks import DenseRanks, missing_ranks, rank_by_sorting
from arraywood._jit.intrinsics import rint
from arraywood._jit.kernel import Kernel
from arraywood._jit.structs import EMPTY, Buffer, Int32, Struct
from arraywood._utils.arrays import Array, bounds_of
from arraywood._utils.threads import in_chunks

_FIND_RANGES, _MARK_VALUES, _LOOK_UP_RANKS = range(3)


class _Table(Struct):
    """Some rows of X, and a table with a cell for every whole number in each feature's range."""

    stage: int
    x: Buffer[float]
    ranks: Buffer[Int32] = EMPTY
    #: For each feature: its range, and where its cells begin.
    lowest: Buffer[float]
    highest: Buffer[float]
    start: Buffer[int] = EMPTY
    #: First whether the number occurs, then its rank.
    cells: Buffer[Int32] = EMPTY


def rank_dense(X: Array) -> DenseRanks:
    """Rank the columns of a (rows, features) float matrix."""
    n_rows, n_features = X.shape
    chunk_rows = tuning.RANKED_CELLS // (2 * n_features), tuning.RANKED_CELLS // n_features

    def visit(stage: int, rows: slice, **more: Array) -> None:
        VISIT_CELLS(_Table(stage=stage, x=np.ascontiguousarray(X[rows], np.float64), **more))

    def range_of(rows: slice) -> Array:
        found = np.full((2, n_features), [[inf], [-inf]])
        visit(_FIND_RANGES, rows, lowest=found[0], highest=found[1])
        return found

    # A chunk of very wide rows has enough of them to outweigh its result.
    ranges = np.array(in_chunks(range_of, n_rows, chunk_rows[0], max(chunk_rows[1], 64)))
    lowest, highest = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    is_counted = highest - lowest < max(n_rows // 2, 256)
    lowest[~is_counted] = highest[~is_counted] = 0
    bounds = bounds_of((highest - lowest).astype(np.int64) + 1)
    cells, sizes = np.zeros(bounds[-1], np.int32), np.full(n_features, n_rows)
    table = {"lowest": lowest, "highest": highest, "start": bounds, "cells": cells}
    if is_counted.any():
        in_chunks(lambda rows: visit(_MARK_VALUES, rows, **table), n_rows, *chunk_rows)
        sizes[is_counted] = _number_present_cells(cells, bounds)[is_counted]
    ranks = np.empty(X.shape, np.min_scalar_type(sizes.max() - 1))
    missing_rank, sorted_features = np.full(n_features, -1), (~is_counted).nonzero()[0]

    def look_up(rows: slice) -> None:
        found = np.empty(ranks[rows].shape, np.int32)
        visit(_LOOK_UP_RANKS, rows, ranks=found, **table)
        ranks[rows] = found

    def sort(part: slice) -> None:
        some = sorted_features[part]
        ranks.T[some], values, sizes[some] = rank_by_sorting(X.T[some])
        missing_rank[some] = missing_ranks(values, sizes[some])

    if is_counted.any():
        in_chunks(look_up, n_rows, *chunk_rows)
    width = tuning.RANKED_CELLS // n_rows
    in_chunks(sort, len(sorted_features), width // 8, width)
    ranks = ranks.astype(np.min_scalar_type(sizes.max() - 1), copy=False)
    return DenseRanks(n_rows, sizes, missing_rank, None, ranks.T, X)


def _number_present_cells(cells: Array, bounds: Array) -> Array:
    """Replace marks by ranks, given (features + 1,) borders. Count each feature's marks."""
    present = cells.nonzero()[0]
    first = present.searchsorted(bounds)
    sizes = np.diff(first)
    cells[present] = np.arange(len(present)) - first[:-1].repeat(sizes)
    return sizes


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
                table.highest[feature] = max(table.highest[feature], value if is_whole else inf)
            continue
        for feature in range(n_features):
            low = table.lowest[feature]
            value = row[feature] if table.highest[feature] > low else low
            cell = table.start[feature] + int(value - low)
            if table.stage == _LOOK_UP_RANKS:
                table.ranks[first + feature] = table.cells[cell]
            elif not table.cells[cell]:
                # Threads share the table, and would stall each other if they wrote every time.
                table.cells[cell] = 1


VISIT_CELLS = Kernel(_visit_cells)
