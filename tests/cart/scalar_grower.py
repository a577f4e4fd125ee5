"""The definition of a tree, a node at a time in plain Python. It shares no logic with the engines.

Sums are exact fractions, so only the rules decide: the draws, the order of candidates, and ties.
"""

import math
from collections import deque
from fractions import Fraction

import numpy as np

from arraywood._cart.criteria import CLASS_CRITERIA
from tests.reference import held_thresholds, moved

TIE = Fraction(1, 10**12)


def bits(seed, counter):
    """SplitMix64."""
    z = (seed + counter * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def uniform(seed, counter):
    return (bits(seed, counter) >> 11) / 2**53


def drawn_features(seed, n_drawn, n_features):
    if n_drawn**2 > 16 * n_features:
        return sorted(range(n_features), key=lambda feature: bits(seed, feature + 1))[:n_drawn]
    left = list(range(n_features))
    return [left.pop(int(uniform(seed, turn + 1) * len(left))) for turn in range(n_drawn)]


def cost(criterion, y, weight):
    """Total weight times impurity, or None where Poisson has no finite one."""
    pairs = [(Fraction(float(each)), w) for each, w in zip(y, weight, strict=True)]
    total = sum(weight)
    if criterion in ("gini", "entropy"):
        counts = [sum(w for each, w in pairs if each == label) for label in set(y.tolist())]
        if criterion == "gini":
            return total - sum(count**2 for count in counts) / total
        return Fraction(sum(count * math.log1p((total - count) / count) for count in counts))
    if criterion == "absolute_error":
        return min(sum(w * abs(each - centre) for each, w in pairs) for centre, _ in pairs)
    mean = sum(each * w for each, w in pairs) / total
    if criterion == "squared_error":
        return sum(w * (each - mean) ** 2 for each, w in pairs)
    return Fraction(sum(w * v * math.log(v / mean) for v, w in pairs if v)) if mean else None


def cuts(x, random_seed):
    """Yield (threshold, whether missing values go left), in the order that breaks ties."""
    values, has_missing = np.unique(x[~np.isnan(x)]).tolist(), np.isnan(x).any()
    thresholds = [low / 2 + high / 2 for low, high in zip(values, values[1:], strict=False)]  # noqa: RUF007
    if random_seed is not None and thresholds:
        share = uniform(random_seed, 0)
        threshold = values[0] * (1 - share) + values[-1] * share
        yield threshold, has_missing and uniform(random_seed, 1) < 0.5
        return
    yield from ((threshold, False) for threshold in thresholds)
    if has_missing and values:
        yield math.inf, False
        yield from ((threshold, True) for threshold in thresholds)


def grow(X, y, weight, seed, *, criterion, n_drawn=None, is_random=False, min_samples_leaf=1):
    """Return each node's (feature, threshold, rows), breadth first. A leaf has (-2, -2, rows)."""
    weight = np.array([Fraction(float(each)) for each in weight])
    every_feature = range(X.shape[1])

    def varies(rows, feature):
        return len(np.unique(X[rows, feature])) > 1

    nodes, queue = [], deque([(np.flatnonzero(weight > 0), bits(seed, 1))])
    while queue:
        rows, seed = queue.popleft()
        features = drawn_features(seed, n_drawn, X.shape[1]) if n_drawn else every_feature
        if not any(varies(rows, feature) for feature in features):
            others = [feature for feature in every_feature if varies(rows, feature)]
            features = others[int(uniform(seed, -3) * len(others)) :][:1]
        candidates = []
        for feature in features if len(set(y[rows].tolist())) > 1 else []:
            x = X[rows, feature]
            for threshold, missing_left in cuts(
                x, bits(bits(seed, -4), feature) if is_random else None
            ):
                left = (x <= threshold) | (np.isnan(x) & missing_left)
                sides = rows[left], rows[~left]
                costs = [cost(criterion, y[side], weight[side]) for side in sides]
                if min(map(len, sides)) >= min_samples_leaf and None not in costs:
                    candidates.append((sum(costs), feature, threshold, sides))
        if not candidates:
            nodes.append((-2, -2.0, len(rows)))
            continue
        least = min(candidate[0] for candidate in candidates)
        is_classes = criterion in CLASS_CRITERIA
        limit = least + TIE * (least if is_classes else cost(criterion, y[rows], weight[rows]))
        _, feature, threshold, sides = next(each for each in candidates if each[0] <= limit)
        nodes.append((feature, moved(threshold), len(rows)))
        queue += [(sides[0], bits(seed, -1)), (sides[1], bits(seed, -2))]
    return nodes


def nodes_of(tree):
    """List a fitted ``tree_`` as `grow` does."""
    order = [0]
    for node in order:
        if tree.children_left[node] >= 0:
            order += [tree.children_left[node], tree.children_right[node]]
    threshold = held_thresholds(tree)
    return [(tree.feature[n], threshold[n], tree.n_node_samples[n]) for n in order]
