"""Joining the batches of one fit as they come, so that few nodes are ever held twice."""

from contextlib import ExitStack
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from arraywood._cart.trees import FEATURE_BITS, LEVEL_BITS, NODE_DTYPES, LevelSets, Trees
from arraywood._utils.arrays import Array, bounds_of

#: Arrays that name nodes, and by how many bits a node's number is shifted in them.
_NODE_SHIFTS = {"links": FEATURE_BITS, "keys": LEVEL_BITS}


class GrowingForest:
    """The arrays of a forest, into which threads copy their batches side by side.

    A batch's place is known once all earlier batches are there. One that comes early is left for
    the thread that fills the gap, so no thread waits for another's trees.
    """

    def __init__(self, n_trees: int) -> None:
        self._n_trees = n_trees
        self._early: dict[int, Trees] = {}
        #: The sizes of the trees that have a place, and the arrays with the length that they fill.
        self._sizes: list[int] = []
        self._arrays: dict[str, Array] = {}
        self._filled: dict[str, int] = {}
        #: One lock for giving out places; and one for each copy, which is held while it is made.
        self._placing = Lock()
        self._copying: list[Lock] = []

    def add(self, first_tree: int, batch: Trees) -> None:
        """Take the trees from number `first_tree` on.

        They are in the arrays once this call, and those for all earlier trees, have returned.
        """
        self._early[first_tree] = batch
        while True:
            with ExitStack() as held:
                with self._placing:
                    if len(self._sizes) not in self._early:
                        return
                    copies = self._reserve(self._early.pop(len(self._sizes)))
                    self._copying.append(Lock())
                    held.enter_context(self._copying[-1])
                for room, part, shift in copies:
                    if shift:
                        np.add(part, shift, out=room)
                    else:
                        room[:] = part

    def _await_copies(self) -> None:
        while self._copying:
            with self._copying.pop():
                pass

    def _reserve(self, batch: Trees) -> list[tuple[Array, Array, int]]:
        """Make room for a batch. For each array, return that room, its content and what to add."""
        parts = {name: getattr(batch, name) for name in (*NODE_DTYPES, "links")}
        parts |= vars(batch.values) | batch.levels._asdict()
        share_done = (len(self._sizes) + batch.n_trees) / self._n_trees
        n_nodes, copies = self._filled.get("links", 0), []
        for name, part in parts.items():
            if not isinstance(part, np.ndarray):
                continue
            start = self._filled.get(name, 0)
            end = self._filled[name] = start + part.shape[-1]
            if not n_nodes and share_done == 1:
                self._arrays[name] = part
                continue
            if name not in self._arrays or end > self._arrays[name].shape[-1]:
                # Memory that is never touched costs nothing.
                length = end if share_done == 1 else int(1.1 * end / share_done)
                larger = np.empty_like(part, shape=(*part.shape[:-1], length))
                self._await_copies()
                larger[..., :start] = self._arrays.get(name, part)[..., :start]
                self._arrays[name] = larger
            shift = n_nodes << _NODE_SHIFTS[name] if name in _NODE_SHIFTS else 0
            copies.append((self._arrays[name][..., start:end], part, shift))
        self._values = batch.values
        self._sizes += np.diff(batch.offsets).tolist()
        return copies

    def trees(self, n_trees: int) -> Trees:
        """Return the first trees. Later batches do not change them."""
        with self._placing:
            self._await_copies()
            offsets = bounds_of(np.array(self._sizes))
            arrays: dict[str, Any] = {
                name: array[..., : self._filled[name]] for name, array in self._arrays.items()
            }
        fields = {name: arrays.pop(name) for name in NODE_DTYPES}
        links, levels = arrays.pop("links"), LevelSets(*map(arrays.pop, LevelSets._fields))
        trees = Trees(offsets, replace(self._values, **arrays), **fields, levels=levels)
        trees.links = links
        return trees.select(0, n_trees)
