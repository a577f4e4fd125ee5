"""Compiling every kernel ahead of its first use."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from arraywood._cart.compiled import growing, ranking, routing, shapley
from arraywood._cart.data.columns import Columns
from arraywood._cart.data.sparse import rank_sparse
from arraywood._cart.model.explained import Explained
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Classes, Numbers, Target


def warm_kernels() -> Iterator[str]:
    """Grow and use a tiny tree of each kind, yielding its description first."""
    X, y = np.eye(2), np.array([[0, 1]])
    targets: dict[str, Target] = {
        "classes": Classes(y, (2,), "gini"),
        "numbers": Numbers(y * 1.0, "squared_error"),
    }
    kinds = [*product(("best", "random"), ("dense", "categorical")), ("all", "sparse")]
    for target, (cuts, data) in product(targets, kinds):
        yield f"trees for {target}, with {cuts} cuts of {data} data"
        columns: Columns = ranking.rank_by_row(X, 1, random_cuts=True)
        if data == "sparse":
            columns = rank_sparse(sparse.csr_array(X))
        has_levels = np.ones(2, dtype=bool) if data == "categorical" else None
        rules = Rules(2, has_levels=has_levels, random_cuts=cuts == "random")
        weights = np.ones((1, 2), np.int32)
        seeds = np.zeros(1, np.int64)
        trees = growing.grow(columns, targets[target], weights, seeds, rules, lambda: None)
    yield "prediction"
    for rows in X, sparse.csr_array(X):
        list(routing.leaf_blocks(trees, rows))
    yield "Shapley values"
    shapley.add_values(trees, Explained.of(trees), X, np.zeros((2, 2, 1)), np.zeros(1, np.intp))
