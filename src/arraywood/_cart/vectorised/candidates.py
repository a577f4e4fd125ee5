"""From all cuts to the *candidates*: the few that tie for their node's lowest cost."""

from typing import NamedTuple

import numpy as np

from arraywood._cart.criteria import NUMBER_CRITERIA, Classes, Numbers, Target
from arraywood._cart.rules import TIE_TOLERANCE, is_monotonic, tie_limit
from arraywood._cart.vectorised import tuning
from arraywood._cart.vectorised.classes import ClassScores, ManyClassScores, costs_of_counts
from arraywood._cart.vectorised.cuts import Cuts, Groups, Scores
from arraywood._cart.vectorised.numbers import MeanScores, MedianScores
from arraywood._cart.vectorised.state import Frontier, NodeSums, Task
from arraywood._utils.arrays import Array

#: Stands for the lowest cost of a node without a candidate, and admits no infinite one.
HIGHEST_COST = 1e300


class BestCuts(NamedTuple):
    """Cuts that may be the best of their node, as arrays of shape (n,).

    `family` is 0 for a cut in order, and 1 for the other kind that its segment has.
    """

    segment: Array
    group: Array
    family: Array
    cost: Array


def uses_medians(target: Target) -> bool:
    """Whether the costs need every entry of a segment, and not just sums."""
    return isinstance(target, Numbers) and NUMBER_CRITERIA[target.criterion].gain is None


def node_costs(target: Target, sums: NodeSums) -> Array:
    """Return the (nodes,) costs of leaving nodes as they are."""
    if isinstance(target, Classes):
        return costs_of_counts(target, sums, sums.totals)
    return np.asarray(sums.cost)


def tie_limits(lowest_cost: Array, block: Frontier) -> Array:
    """Return the (nodes,) highest costs that tie with the (nodes,) lowest."""
    return tie_limit(lowest_cost, block.sums.cost, costs_cancel=block.sums.cost is not None)


def best_cuts(
    groups: Groups, families: list[Cuts], block: Frontier, task: Task, chance: Array | None = None
) -> BestCuts:
    """Score one or two families of cuts, of which the first is `Cuts.in_order`.

    `chance` is (segments,): the share of a gain that does not count, or 1 for no split.
    """
    scores = _scores(groups, block, task.target)
    node_cost = None if chance is None else node_costs(task.target, block.sums)

    def discounted(cost: Array, cuts: Cuts) -> Array:
        if chance is None or node_cost is None:
            return cost
        share = cuts.of_segments(chance)
        gain = np.maximum(cuts.of_nodes(node_cost) - cost, 0)
        return cost + np.where(share < 1, share * gain, np.inf)

    lowest = np.full(len(block), HIGHEST_COST)
    estimates = []
    for cuts in families:
        cost, error = scores.estimates(cuts)
        cost = discounted(cost, cuts)
        _rule_out(cost, cuts, scores, task)
        at_most = cost if error is None else cost + error
        np.minimum.at(lowest, cuts.node, np.minimum.reduceat(at_most, cuts.starts[:-1]))
        estimates.append((cost, error))

    limit, parts = tie_limits(lowest, block), []
    for family, (cuts, (cost, error)) in enumerate(zip(families, estimates, strict=True)):
        at_least = cost if error is None else cost - error
        candidate = (at_least <= cuts.of_nodes(limit)).nonzero()[0]
        if error is None:
            cost = cost.take(candidate)
        else:
            candidates = cuts.select(candidate)
            cost = discounted(scores.costs(candidates), candidates)
        place, group = cuts.locate(candidate)
        parts.append(BestCuts(cuts.segment.take(place), group, np.zeros_like(place) + family, cost))
    return parts[0] if len(parts) == 1 else BestCuts(*map(np.concatenate, zip(*parts, strict=True)))


def _scores(groups: Groups, block: Frontier, target: Target) -> Scores:
    if isinstance(target, Numbers):
        return (MedianScores if uses_medians(target) else MeanScores)(groups, block, target)
    n_entries = len(groups.entries.weight)
    if block.value_bounds is None and tuning.sorts_by_class(
        len(block.sums.totals), len(groups), n_entries
    ):
        return ManyClassScores(groups, block, target)
    return ClassScores(groups, block, target)


def _rule_out(cost: Array, cuts: Cuts, scores: Scores, task: Task) -> None:
    """Make the (cuts,) cost infinite where a side is empty or breaks a rule."""
    groups, block, rules = scores.groups, scores.block, task.rules
    if rules.min_samples_leaf > 1 or cuts.group is not None:
        fewer_rows = np.minimum(*cuts.sides(groups.entry_bounds, block.size))
        cost[fewer_rows < rules.min_samples_leaf] = np.inf
    else:
        cost[cuts.starts[:-1][groups.is_whole_node]] = np.inf
    if block.min_weight is not None:
        cost[np.minimum(*scores.side_weights(cuts)) < cuts.of_nodes(block.min_weight)] = np.inf
    if rules.monotonic is not None and block.value_bounds is not None:
        direction = rules.monotonic.take(groups.segments.feature)
        if groups.is_mirrored is not None:
            direction = np.where(groups.is_mirrored, -direction, direction)
        value_bounds = block.value_bounds
        slack = np.full(len(block), TIE_TOLERANCE)
        if isinstance(task.target, Numbers):
            with np.errstate(over="ignore"):
                value_bounds = block.sums.shifted_y(value_bounds, np.arange(len(block)))
            slack *= block.sums.y_scale()
        is_allowed = is_monotonic(
            scores.first_values(cuts),
            cuts.of_segments(direction),
            cuts.of_nodes(value_bounds),
            cuts.of_nodes(slack),
        )
        cost[~is_allowed] = np.inf
