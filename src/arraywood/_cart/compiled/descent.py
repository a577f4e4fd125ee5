"""The kernel that takes dense rows down fitted trees.

Many (row, tree) pairs, the *walkers*, take each step together and without a branch. The processor
then waits for all their nodes at once, and has nothing to mispredict.
"""

from typing import Any, NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.compiled.fitted import (
    FEATURE_MASK,
    Forest,
    Results,
    add_prediction,
    number_goes_right,
    sends_right,
)
from arraywood._cart.compiled.jit import kernel, small_kernel
from arraywood._cart.compiled.primitives import pointers
from arraywood._cart.compiled.tuning import STEPS, WALKERS
from arraywood._cart.model.trees import FEATURE_BITS

#: The most that a step has to allow for: thresholds alone, missing values too, or levels too.
_THRESHOLDS, _MISSING, _LEVELS = range(3)


class Walkers(NamedTuple):
    """X, row by row; each walker's tree, row and leaf; and the state of those that still move."""

    x: Array
    tree: Array
    row: Array
    leaf: Array
    number: Array
    first_cell: Array
    node: Array


def descend(
    forest_fields: Any,
    table_fields: Any,
    x: Array,
    outputs: Any,
    room: Array,
    n_rows: int,
    chunk_rows: int,
    n_pure: int,
) -> None:
    """Fill the `Results`. A chunk of rows goes through all trees before the next one does."""
    given = Forest(*forest_fields)
    wanted = Results(*(table_fields + outputs))
    forest, results = pointers(given), pointers(wanted)
    walkers = pointers(Walkers(x, room[0], room[1], room[2], room[3], room[4], room[5]))
    n_trees = len(given.offsets) - 1
    n_features = len(x) // n_rows
    width = len(wanted.total) // n_rows
    for first_row in range(0, n_rows, chunk_rows):
        end_row = min(first_row + chunk_rows, n_rows)
        has_missing = False
        for cell in range(first_row * n_features, end_row * n_features):
            has_missing |= np.isnan(walkers.x[cell])
        rule = _LEVELS if len(given.set_bounds) else _MISSING if has_missing else _THRESHOLDS
        # Many rows go through one tree at a time, which keeps it in the cache; few, through many.
        tree, row = 0, first_row
        while tree < n_trees:
            n_walkers = 0
            while tree < n_trees and n_walkers < WALKERS:
                walkers.tree[n_walkers], walkers.row[n_walkers] = tree, row
                n_walkers += not len(wanted.takes_part) or results.takes_part[tree * n_rows + row]
                tree, row = (tree, row + 1) if row + 1 < end_row else (tree + 1, first_row)
            _walk(forest, walkers, n_walkers, n_features, rule)
            for i in range(n_walkers):
                if width:
                    add_prediction(results, walkers.row[i], walkers.leaf[i], width, n_pure)
                else:
                    results.leaves[walkers.tree[i] * n_rows + walkers.row[i]] = walkers.leaf[i]


@kernel
def _walk(forest: Forest, walkers: Walkers, n_moving: int, n_features: int, rule: int) -> None:
    """Step all walkers down until each is at a leaf, where it stands still."""
    number, first_cell, node = walkers.number, walkers.first_cell, walkers.node
    for i in range(n_moving):
        number[i], node[i] = i, forest.offsets[walkers.tree[i]]
        first_cell[i] = walkers.row[i] * n_features
    while n_moving:
        for _ in range(STEPS):
            if rule == _THRESHOLDS:
                _step(forest, walkers, n_moving, _THRESHOLDS)
            elif rule == _MISSING:
                _step(forest, walkers, n_moving, _MISSING)
            else:
                _step(forest, walkers, n_moving, _LEVELS)
        n_kept = 0
        for i in range(n_moving):
            at = walkers.leaf[number[i]] = node[i]
            node[n_kept], first_cell[n_kept], number[n_kept] = at, first_cell[i], number[i]
            n_kept += forest.links[at] >> FEATURE_BITS != at
        n_moving = n_kept


@small_kernel
def _step(forest: Forest, walkers: Walkers, n_moving: int, rule: int) -> None:
    """Take each walker one step down. With `rule` a constant, only its own test is compiled."""
    for i in range(n_moving):
        at = walkers.node[i]
        link = forest.links[at]
        value = walkers.x[walkers.first_cell[i] + (link & FEATURE_MASK)]
        if rule == _THRESHOLDS:
            goes_right = value > forest.threshold[at]
        elif rule == _MISSING:
            goes_right = number_goes_right(forest, at, value)
        else:
            goes_right = sends_right(forest, at, value)
        walkers.node[i] = (link >> FEATURE_BITS) + goes_right
