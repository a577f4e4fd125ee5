"""The NumPy engine: a batch of trees grows, and a block of rows descends, one depth at a time.

A *sample* is one row in one tree. A *segment* is one feature in one node, and an *entry* is one
sample in one segment. `search` is where a split is chosen.
"""
