"""The Numba engine: the same trees as `vectorised`, grown a node at a time.

Read `grow` first, then `search`, which is where a split is chosen. `state` and `grower` declare all
that they work on. Most cuts are ruled out by cheap estimates. Those near the best get their exact
cost and become *candidates*. Only candidates decide anything, so only they must match NumPy to the
bit.

A function that takes a struct is part of a kernel, and only ever runs as machine code; see
`arraywood._jit`. Importing these modules does not import Numba.
"""

from typing import Any

from arraywood._cart.compiled import dense, grow, output, route, shapley
from arraywood._jit.kernel import Kernel

#: The kernels that each of `engines`' jobs needs.
JOBS: dict[str, list[Kernel[Any]]] = {
    **{job: [kernel, output.LAY_OUT, dense.VISIT_CELLS] for job, kernel in grow.GROW.items()},
    "dense prediction": [route.ROUTE_DENSE],
    "sparse prediction": [route.LIST_CHAINS, route.ROUTE_SPARSE, route.ROUTE_DENSE],
    "Shapley values": [shapley.WALK_TREES],
}
KERNELS = list(dict.fromkeys(kernel for kernels in JOBS.values() for kernel in kernels))
