"""The array engine that grows, prunes and evaluates batches of trees.

It knows nothing of scikit-learn. ``docs/engine.md`` is the guided tour.
"""
