"""The small fixed work on which new machine code must give NumPy's results.

It is meant to reach every method of the kernels, and to take a small part of the compiler's time.
"""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from arraywood._cart.criteria import CLASS_CRITERIA, Classes, Numbers, Target
from arraywood._cart.draws import RowSampler, root_seeds, uniform
from arraywood._cart.rules import Cuts, Rules
from arraywood._cart.shapley import ShapleyTables
from arraywood._cart.trees import Trees
from arraywood._utils.arrays import Array, Matrix

_ROWS = 200


def fits(
    criterion: str, has_several_outputs: bool, cuts: Cuts
) -> Iterator[tuple[Matrix, tuple[Target, Array, Array, Rules]]]:
    """Yield three fits: their X; and their target, (trees, rows) weights, seeds and rules."""
    noise = uniform(root_seeds(np.arange(9))[:, None], np.arange(_ROWS))
    # Distinct numbers; mostly zeros; signed steps; few levels; many levels; and constants.
    columns = noise[0], noise[1] * (noise[2] < 0.3), noise[3] * 9 // 1 - 4, noise[4] * 4 // 1
    complete = np.column_stack([*columns, noise[5] ** 2 * 40 // 1, np.zeros((_ROWS, 15))])
    column = np.arange(complete.shape[1])
    holed = np.where((noise[6, :, None] < 0.1) & np.isin(column, (0, 2, 3)), np.nan, complete)
    signal = (noise[0] + complete[:, 3] % 2 + complete[:, 4] % 2 + noise[7]) / 4
    y = np.array([signal, noise[1], signal * noise[3]] if has_several_outputs else [signal])
    counts, shares = (noise[8:] * 4).astype(np.int32), 0.1 + noise[8:]

    plain = Rules(5, "node", random_cuts=cuts is Cuts.RANDOM)
    limited = replace(plain, max_features=19, max_leaf_nodes=12, min_weight_fraction_leaf=0.02)
    if cuts is not Cuts.SPARSE:
        limited = replace(limited, has_levels=np.isin(column, (3, 4)), guarded=column == 4)
        limited = replace(limited, hidden_rows=noise[2:3] > 0.9, first_seen=True)
    direction = None if has_several_outputs else (column == 2) - 1 * (column == 0)
    bounded = Rules(20, "all", cuts is not Cuts.BEST, 4, min_samples_leaf=2, monotonic=direction)
    cases: list[tuple[Array, int, Array, Rules]] = [
        (complete, 12, counts, plain),
        (holed, 3, shares, limited),
        (holed, 2, counts, bounded),
    ]
    for seed, (X, n_classes, weights, rules) in enumerate(cases):
        target: Target = Numbers(np.where(y < 0.3, 0, y), criterion)
        if criterion in CLASS_CRITERIA:
            target = Classes((y * n_classes).astype(np.intp), (n_classes,) * len(y), criterion)
        matrix = sparse.csr_array(complete) if cuts is Cuts.SPARSE else X
        yield matrix, (target, weights, np.array([seed]), rules)


def bootstraps() -> list[tuple[RowSampler, Array]]:
    """Return a sampler with equal chances and one with weights, each with its trees' seeds."""
    seeds = np.array([0, 2**31 - 2])
    return [(RowSampler(_ROWS, 700, each), seeds) for each in (None, np.arange(_ROWS) % 3.0)]


def arrays_of(trees: Trees) -> list[Array]:
    """Return all the arrays that trees consist of."""
    parts = (getattr(each, field.name) for each in (trees, trees.values) for field in fields(each))
    return [trees.links, *trees.levels, *(each for each in parts if isinstance(each, np.ndarray))]


def routed(
    models: list[tuple[Trees, Matrix]], leaf_blocks: Callable[..., Any], add: Callable[..., None]
) -> list[Array]:
    """Return the leaves and the predictions that an engine's functions give for trees and rows."""
    results = []
    for trees, X in models:
        if sparse.issparse(X):
            # So few of the cells are stored that the kernels do not fill in the zeros.
            X = sparse.hstack([X, sparse.csr_array((_ROWS, 1000))], format="csr")
        total = np.zeros((_ROWS, trees.table.predictions.shape[1]))
        add(trees, trees.table, X, total, None)
        add(trees, trees.table, X, total, np.arange(_ROWS)[None] % 3 > 0)
        results += [total, np.hstack([leaf for _, _, leaf in leaf_blocks(trees, X)])]
    return results


def explained(models: list[tuple[Trees, Matrix]], add_values: Callable[..., None]) -> list[Array]:
    """Return the Shapley values that an engine's function gives for trees and their first rows."""
    results = [np.zeros((12, X.shape[1], sum(trees.values.widths))) for trees, X in models]
    for (trees, X), result in zip(models, results, strict=True):
        add_values(trees, ShapleyTables.of(trees), X[:12], np.arange(X.shape[1]) % 4, result)
    return results
