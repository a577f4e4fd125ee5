"""The Numba engine: the same trees as `vectorised`, grown a node at a time.

Read `state` and `nodes` first, then `best_cuts`, which is where a split is chosen. It rules out
most cuts by cheap estimates:

- A large node counts its samples in `buckets`, and `scan` sorts only those near a promising cut.
- A small node compares all `pairs` of its samples.

The cuts whose estimate is near the best get their exact cost, and become `offers`. Only those
decide anything, so only they have to match the NumPy engine to the bit.
"""
