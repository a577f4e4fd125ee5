"""Choosing a forest's settings: which pilots are grown, on which rows, and who gets the trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from arraywood._cart.criteria import Classes
from arraywood._cart.draws import RowSampler
from arraywood._cart.grow import Plan, Training
from arraywood._estimator.training import TrainingRows, row_count, with_settings
from arraywood._models.trees import TreeSettings
from arraywood._utils.arrays import Array, slices
from arraywood._utils.threads import shared_out
from arraywood.ensemble._parallel import grow_forest
from arraywood.ensemble._pilots import Judge, Predictions

#: A pilot has as many trees as make this many samples, since its error is then about equally well
#: known on any table; but no fewer and no more trees than these.
PILOT_SAMPLES, PILOT_TREES = 24_000, (12, 48)
#: Pilots grow on this many rows, or on this share of them if that is more; and on enough to hold
#: this many rows outside the commonest class.
SAMPLE_ROWS, SAMPLE_SHARE, SAMPLE_MINORITY = 2000, 1 / 3, 200
#: The trees are shared out in this many turns, among this many sizes of nodes from each pilot.
TURNS, SIZES_KEPT = 5, 2
#: Two pilots whose errors differ by less than this share may differ by chance.
CHANCE_SHARE = 0.015
#: Under heavy tails, pilots rank nothing once chance is more than this share of the lowest bound.
MOST_CHANCE = 0.2


class Grid(NamedTuple):
    """The candidates, in ascending order, and the one to take if none can be told from another.

    With `walks`, more features are tried only for as long as the error falls.
    """

    splitters: list[str]
    max_features: list[Any]
    node_sizes: list[float]
    default: TreeSettings
    walks: bool


class Outcome(NamedTuple):
    """Each tree's settings, and the columns of the table of candidates."""

    settings: list[TreeSettings]
    table: dict[str, Array]


class _Finalist(NamedTuple):
    """One of a pilot's best sizes of nodes. Its `bound` is its error plus its margin."""

    bound: float
    size: int
    margin: float
    predictions: Predictions


class _Pilot(NamedTuple):
    """A pilot's (sizes,) errors, and its best sizes, from the lowest bound up."""

    errors: Array
    finalists: list[_Finalist]


@dataclass(eq=False)
class Search:
    """One forest's search.

    Attributes
    ----------
    plan : callable
        Plans the training on some rows.
    say : callable
        Reports progress.
    """

    grid: Grid
    plan: Callable[[TrainingRows, RowSampler, TreeSettings], Training]
    n_trees: int
    calibrates: bool
    n_jobs: int | None
    say: Callable[[str], None]

    def run(self, rows: TrainingRows, sampler: RowSampler, seed: int) -> Outcome:
        """Grow the pilots, and share out the trees."""
        generator, n_rows = np.random.default_rng(seed), sampler.n_rows
        rows, sampler = _sample(rows, sampler, generator)
        n_pilot_trees = np.clip(PILOT_SAMPLES // sampler.n_rows, *PILOT_TREES)
        seeds = generator.integers(2**31 - 1, size=n_pilot_trees)
        judge = Judge(rows.X, rows.target, sampler, seeds, calibrates=self.calibrates)
        if not judge.can_tell_apart:
            return self._by_default(np.nan)
        # The best size of nodes grows about as the square root of the rows.
        scale = np.sqrt(sampler.n_rows / n_rows)
        sizes = [row_count(each, n_rows) * scale for each in self.grid.node_sizes]
        pilots = self._walk(rows, sampler, seeds, judge, sizes)

        candidates: list[TreeSettings] = []
        finalists: dict[int, _Finalist] = {}
        for settings, pilot in pilots:
            finalists |= {len(candidates) + each.size: each for each in pilot.finalists}
            candidates += [
                settings._replace(min_samples_split=each) for each in self.grid.node_sizes
            ]
        errors = np.concatenate([pilot.errors for _, pilot in pilots])
        if np.ptp(errors) <= 1e-9 * judge.variance:
            return self._by_default(judge.in_user_units(errors)[0])
        if kept := _tied_splitters(pilots, judge):
            plain = [self.grid.default._replace(splitter=each) for each in kept]
            # By `repr`, since 1 feature is not 1.0 of them. The walk may not have come this far.
            candidates += [each for each in plain if repr(each) not in map(repr, candidates)]
            errors = np.append(errors, [np.nan] * (len(candidates) - len(errors)))
            turns = np.isin(list(map(repr, candidates)), list(map(repr, plain))).astype(np.intp)
        else:
            turns = np.zeros(len(candidates), np.intp)
            *_, margins, predictions = zip(*finalists.values(), strict=True)
            turns[list(finalists)] = judge.best_mixture(
                list(predictions), np.array(margins), self.n_trees, min(TURNS, self.n_trees)
            )
        n_trees = np.diff(turns.cumsum() * self.n_trees // turns.sum(), prepend=0)
        return _outcome(candidates, judge.in_user_units(errors), n_trees)

    def _by_default(self, error: float) -> Outcome:
        return _outcome([self.grid.default], np.array([error]), np.array([self.n_trees]))

    def _walk(
        self,
        rows: TrainingRows,
        sampler: RowSampler,
        seeds: Array,
        judge: Judge,
        sizes: list[float],
    ) -> list[tuple[TreeSettings, _Pilot]]:
        """Return the pilots that were grown, each with its settings.

        The error falls and then rises with the features drawn, and many features take long. So each
        splitter begins with its two fewest, and goes on for as long as the last is the best.
        """
        grid, first = self.grid, self.plan(rows, sampler, self.grid.default)
        grown: dict[str, list[tuple[TreeSettings, _Pilot]]] = {each: [] for each in grid.splitters}
        wanted = list(product(grid.splitters, grid.max_features[: 2 if grid.walks else None]))
        while wanted:
            settings = [TreeSettings(cuts, drawn, ceil(sizes[0])) for cuts, drawn in wanted]
            rules = (with_settings(first.rules, each, rows) for each in settings)
            pilots = self._judged([Plan(first.under(each), seeds) for each in rules], judge, sizes)
            for each, pilot in zip(settings, pilots, strict=True):
                grown[each.splitter].append((each, pilot))
            n_pilots = sum(map(len, grown.values()))
            self.say(f"{n_pilots} pilots of {len(seeds)} trees, on {sampler.n_rows} rows")
            wanted = [
                (splitter, grid.max_features[len(own)])
                for splitter, own in grown.items()
                if len(own) < len(grid.max_features) and _last_is_best([each for _, each in own])
            ]
            so_far = [each for own in grown.values() for each in own]
            if _tied_splitters(so_far, judge):
                break
        return so_far

    def _judged(self, plans: list[Plan], judge: Judge, sizes: list[float]) -> list[_Pilot]:
        """Grow a pilot for each plan, and score it under each size of nodes."""
        trees = grow_forest(plans, self.n_jobs)

        def judged(some: slice) -> _Pilot:
            predictions = list(judge.predictions(trees.select(some.start, some.stop), sizes))
            errors = np.array([judge.error_alone(each, self.n_trees) for each in predictions])
            best: list[_Finalist] = []
            for size in errors.argsort(kind="stable").tolist():
                # A margin takes time to find, and is never negative.
                if len(best) < SIZES_KEPT or errors[size] < best[-1].bound:
                    margin = judge.margin(predictions[size])
                    new = _Finalist(max(errors[size], 0) + margin, size, margin, predictions[size])
                    best = sorted([*best, new])[:SIZES_KEPT]
            return _Pilot(errors, best)

        return shared_out(judged, slices(trees.n_trees, len(plans[0].seeds)))


def _last_is_best(pilots: list[_Pilot]) -> bool:
    bounds = [each.finalists[0].bound for each in pilots]
    return bounds[-1] <= (1 + CHANCE_SHARE) * min(bounds)


def _tied_splitters(pilots: list[tuple[TreeSettings, _Pilot]], judge: Judge) -> list[str]:
    """If a few huge numbers leave the ranking to chance, return the cuts not clearly worse."""
    bound, _, margin, best = min((each.finalists[0] for _, each in pilots), key=lambda f: f.bound)
    # Where trees agree, a wide margin comes from noisy rows, which all candidates miss alike.
    chance = min(margin, best.with_itself - best.with_others)
    if chance <= MOST_CHANCE * bound or not judge.has_heavy_tails:
        return []
    return sorted({each.splitter for each, pilot in pilots if pilot.errors.min() <= bound})


def _sample(
    rows: TrainingRows, sampler: RowSampler, generator: np.random.Generator
) -> tuple[TrainingRows, RowSampler]:
    """Return the rows that pilots grow on, and a sampler that draws the same share of them."""
    weighted = np.arange(sampler.n_rows) if sampler.weight is None else sampler.weight.nonzero()[0]
    size = max(SAMPLE_ROWS, SAMPLE_SHARE * len(weighted))
    if isinstance(rows.target, Classes):
        commonest = min(np.bincount(codes.take(weighted)).max() for codes in rows.target.y)
        size = max(size, SAMPLE_MINORITY * len(weighted) / max(len(weighted) - commonest, 1))
    if size >= len(weighted):
        return rows, sampler
    taken = np.sort(generator.permutation(weighted)[: int(size)])
    weight = None if sampler.weight is None else sampler.weight.take(taken)
    groups = (
        None if sampler.groups is None else np.unique(sampler.groups[taken], return_inverse=True)[1]
    )
    smaller = RowSampler(len(taken), None, weight, groups)
    n_draws = max(1, round(smaller.n_units * (sampler.n_draws or 0) / sampler.n_units))
    return rows.at(taken), replace(smaller, n_draws=n_draws)


def _outcome(candidates: list[TreeSettings], errors: Array, n_trees: Array) -> Outcome:
    """Return the outcome, given each candidate's (candidates,) error and number of trees."""
    order = (-n_trees).argsort(kind="stable")
    columns = (np.array(each, dtype=object) for each in zip(*candidates, strict=True))
    table = dict(zip(TreeSettings._fields, columns, strict=True))
    settings = [candidates[index] for index in order.repeat(n_trees[order])]
    return Outcome(settings, table | {"error": errors, "n_trees": n_trees})
