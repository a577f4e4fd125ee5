"""The Numba engine: the same trees as `vectorised`, grown a node at a time.

Read `grow` first, then `search`, which is where a split is chosen. `state` and `grower` declare all
that they work on. Most cuts are ruled out by cheap estimates. Those near the best get their exact
cost and become *candidates*. Only candidates decide anything, so only they must match NumPy to the
bit.

A function that takes a struct is part of a kernel. It runs as machine code, or for a debugger as
plain Python; see `arraywood._jit`. Importing these modules does not import Numba.
"""
