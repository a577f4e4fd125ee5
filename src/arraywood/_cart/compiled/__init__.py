"""The Numba engine: the same trees as `vectorised`, grown a node at a time.

Read `nodes` first, then `search`, which is where a split is chosen. A feature is searched in up to
three steps, each on fewer cuts than the last:

1. `buckets` counts the samples in ranges of ranks, and rules out the ranges that cannot win.
2. `scan` sorts the samples that are left, and estimates the gain of each cut between them.
3. The cuts whose estimate is near the best get their exact cost, and become `offers`.

Only the last step decides anything, so only it has to match the NumPy engine to the bit.
"""
