"""The nodes that wait to be searched.

They are a stack, so that a subtree is finished while its rows are in the cache. Under
``max_leaf_nodes`` they are a heap by bottleneck instead; see `vectorised.leaf_budget`.
"""

from arraywood._cart.compiled.jit import kernel
from arraywood._cart.compiled.state import Output, Record


@kernel
def push(fit: Record, output: Output, number: int, bottleneck: float) -> None:
    """Add a node, given the least gain on the path to it."""
    pending, key, place = output.pending, output.bottleneck, fit.n_pending
    fit.n_pending += 1
    while fit.max_splits and place and key[(place - 1) >> 1] < bottleneck:
        above = (place - 1) >> 1
        pending[place], key[place], place = pending[above], key[above], above
    pending[place], key[place] = number, bottleneck


@kernel
def pop(fit: Record, output: Output) -> tuple[int, float]:
    """Remove the next node, and return it with its bottleneck."""
    pending, key = output.pending, output.bottleneck
    last = fit.n_pending = fit.n_pending - 1
    if not fit.max_splits:
        return pending[last], key[last]
    number, bottleneck, place = pending[0], key[0], 0
    while 2 * place + 1 < last:
        below = 2 * place + 1
        below += below + 1 < last and key[below + 1] > key[below]
        if key[below] <= key[last]:
            break
        pending[place], key[place], place = pending[below], key[below], below
    pending[place], key[place] = pending[last], key[last]
    return number, bottleneck
