"""The best split for each node of a level: draw features, and scan them block by block."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from arraywood._arrays import Array, bounds_of
from arraywood._cart import draws, tuning
from arraywood._cart.columns import Columns
from arraywood._cart.keys import KeyFormat
from arraywood._cart.level import Level
from arraywood._cart.rules import TIE_TOLERANCE, Rules
from arraywood._cart.scanning import scan_block
from arraywood._cart.splits import Splits


def best_splits(
    columns: Columns, level: Level, rules: Rules, tree_features: Array | None
) -> Splits:
    """Return the best split of each node.

    `tree_features` is (max_features, trees) when features are drawn once for each tree.
    """
    parts = []
    for _, block in _blocks(columns, level, rules.max_features, rules):
        if tree_features is not None:
            features = tree_features.take(block.tree, axis=1)
        elif rules.feature_draw == "node":
            features = draws.draw_features(block.seed, rules.max_features, columns.n_features)
        else:
            features = np.arange(columns.n_features)[:, None]
        parts.append(_scan(columns, block, features, rules))
    splits = Splits.concatenate(parts)
    if rules.feature_draw == "node" and rules.max_features < columns.n_features:
        _keep_drawing(columns, level, rules, splits)
    return splits


def _blocks(
    columns: Columns, level: Level, n_drawn: int, rules: Rules
) -> Iterator[tuple[int, Level]]:
    """Yield the first node and the view of each block of `level`."""
    load = columns.scan_sizes(level.size, n_drawn) / tuning.block_entries(sum(rules.n_classes))
    if load.sum() <= 1:
        yield 0, level
        return
    payload_bits = KeyFormat.for_level(level, rules.n_classes).payload_bits
    codes_per_node = n_drawn * len(columns.values) / columns.n_features
    np.maximum(load, 1 / tuning.block_nodes(codes_per_node, payload_bits, n_drawn), out=load)
    for first, last in pairwise(tuning.block_bounds(load).tolist()):
        yield first, level.block(first, last)


def _scan(columns: Columns, block: Level, features: Array, rules: Rules) -> Splits:
    """Scan (slots, nodes or 1) features; a node too large for a block takes them in turns."""
    n_turns = 1
    if len(block) == 1:
        entries = columns.scan_sizes(block.size, len(features))[0]
        n_turns += int(entries // tuning.block_entries(sum(rules.n_classes)))
    width = -(-len(features) // n_turns)
    best = scan_block(columns, block, features[:width], rules)
    for first in range(width, len(features), width):
        found = scan_block(columns, block, features[first : first + width], rules)
        varies = best.varies | found.varies
        if found.cost[0] * (1 + TIE_TOLERANCE) < best.cost[0]:
            best = found
        best.varies = varies
    return best


def _keep_drawing(columns: Columns, level: Level, rules: Rules, splits: Splits) -> None:
    """Give each node whose drawn features were all constant one that is not.

    Drawing on until a feature varies is the same as drawing once among those that do. A guarded
    column can vary and still offer no split, so those are all tried when nothing else varies.
    """
    stuck = (~splits.varies).nonzero()[0]
    if not len(stuck):
        return
    level = level.select(stuck)
    features = np.full((1, len(level)), -1)
    for first, block in _blocks(columns, level, columns.n_features, rules):
        node, feature = columns.varying(block)
        if rules.guarded is not None:
            node, feature = node[~rules.guarded[feature]], feature[~rules.guarded[feature]]
        n_varying = np.bincount(node, minlength=len(block))
        pick = (draws.uniform(block.seed, draws.RESCUE) * n_varying).astype(np.intp)
        pick += bounds_of(n_varying)[:-1]
        found = n_varying.nonzero()[0]
        features[0, first + found] = feature.take(pick.take(found))
    if len(drawn := (features[0] >= 0).nonzero()[0]):
        parts = [
            scan_block(columns, block, features[:, drawn[first : first + len(block)]], rules)
            for first, block in _blocks(columns, level.select(drawn), 1, rules)
        ]
        splits.fill(stuck[drawn], Splits.concatenate(parts))
    if rules.guarded is not None and len(rest := (features[0] < 0).nonzero()[0]):
        guarded = rules.guarded.nonzero()[0][:, None]
        blocks = _blocks(columns, level.select(rest), len(guarded), rules)
        parts = [_scan(columns, block, guarded, rules) for _, block in blocks]
        splits.fill(stuck[rest], Splits.concatenate(parts))
