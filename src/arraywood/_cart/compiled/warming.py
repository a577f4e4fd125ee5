"""Compiling every kernel ahead of its first use."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from arraywood._cart.compiled import growing, ranking, routing
from arraywood._cart.data.sparse import rank_sparse
from arraywood._cart.rules.limits import Rules
from arraywood._cart.targets.kinds import Classes, Numbers


def warm_kernels() -> Iterator[str]:
    """Grow and use a tiny tree of each kind, yielding its description first."""
    X, y = np.eye(2), np.array([[0, 1]])
    targets = {"classes": Classes(y, (2,), "gini"), "numbers": Numbers(y * 1.0, "squared_error")}
    for target, data in product(targets, ("dense", "categorical", "sparse")):
        yield f"trees for {target}, on {data} data"
        columns = (
            rank_sparse(sparse.csr_array(X)) if data == "sparse" else ranking.rank_by_row(X, 1)
        )
        rules = Rules(2, has_levels=np.ones(2, dtype=bool) if data == "categorical" else None)
        trees = growing.grow(
            columns, targets[target], np.ones((1, 2), np.int32), y[0, :1], rules, lambda: None
        )  # type: ignore[arg-type]
    yield "prediction"
    list(routing.leaf_blocks(trees, X))
