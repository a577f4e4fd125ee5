"""Class weights of nodes, added up in integers so that no order of rows can change them."""

from typing import NamedTuple

import numpy as np

from arraywood._arrays import Array
from arraywood._cart.criteria import output_slices
from arraywood._cart.rules import TIE_TOLERANCE


class Weighed(NamedTuple):
    """Whole (samples,) weights and their (classes, nodes) totals, in units of 2**-exponent."""

    weight: Array
    totals: Array
    exponent: Array | None


def as_small_whole(weight: Array) -> Array | None:
    """Return (trees, rows) weights as uint8 if that loses nothing and int32 holds their sums."""
    if weight.max() > 255 or weight.sum(axis=1).max() >= 2**31:
        return None
    whole = weight.astype(np.uint8)
    return whole if weight.dtype.kind != "f" or (whole == weight).all() else None


def weigh(node: Array, label: Array, weight: Array, n_nodes: int, n_classes: int) -> Weighed:
    """Total (samples,) weights by (samples,) nodes and (outputs, samples) labels.

    Float weights become fixed-point numbers that fill 60 bits of their own node's total, so a
    node of very light rows keeps as many digits as any other.
    """
    exponent = None
    if weight.dtype.kind == "f":
        # The factor keeps round totals, such as 1.0, away from a step of the exponent.
        exponent = 61 - np.frexp(np.bincount(node, weight, n_nodes) * 0.7)[1]
        weight = np.rint(np.ldexp(weight, exponent.take(node))).astype(np.int64)
        np.maximum(weight, 1, out=weight)
    totals = np.zeros((n_classes, n_nodes), dtype=np.int32 if exponent is None else np.int64)
    addend = weight.astype(totals.dtype, copy=False)
    for output in label:
        cell = output.astype(np.intp)
        cell *= n_nodes
        cell += node
        np.add.at(totals.ravel(), cell, addend)
    return Weighed(weight, totals, exponent)


def in_given_units(totals: Array, exponent: Array | None) -> Array:
    """Return (..., nodes) totals in the units of the caller's weights."""
    return totals if exponent is None else np.ldexp(totals, -exponent)


def first_seen_classes(
    node: Array, label: Array, row: Array, counts: Array, n_classes: tuple[int, ...]
) -> Array:
    """Return (outputs, nodes): of each node's heaviest classes, the one with the earliest row.

    `node` and `row` are (samples,), `label` (outputs, samples), `counts` (classes, nodes).
    """
    never = np.iinfo(np.intp).max
    earliest = np.full(counts.shape, never)
    for output in label:
        np.minimum.at(earliest.ravel(), output.astype(np.intp) * counts.shape[1] + node, row)
    return np.stack(
        [
            np.where(heaviest(counts[classes]), earliest[classes], never).argmin(axis=0)
            for classes in output_slices(n_classes)
        ]
    )


def heaviest(counts: Array) -> Array:
    """Flag, in (classes, nodes) weights, the classes that tie for the most."""
    return counts >= counts.max(axis=0) * (1 - TIE_TOLERANCE)
