"""Choosing a forest's settings: which pilots are grown, on which rows, and who gets the trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraywood._cart.criteria import Classes
from arraywood._cart.draws import RowSampler
from arraywood._cart.grow import Plan
from arraywood._estimator.training import TrainingRows, row_count, with_settings
from arraywood._models.trees import TreeSettings
from arraywood._utils.arrays import Array
from arraywood._utils.threads import shared_out
from arraywood.ensemble._forest import Forest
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

#: A candidate: its splitter, and the places in the grid of its features and of its size of nodes.
Candidate: TypeAlias = tuple[str, int, int]


class Grid(NamedTuple):
    """The values to try, in ascending order. `plain` is the place of the plain forest's features.

    With `walks`, more features are tried only for as long as the error falls.
    """

    splitters: list[str]
    max_features: list[Any]
    node_sizes: list[float]
    plain: int
    walks: bool

    def settings(self, candidate: Candidate) -> TreeSettings:
        """Return the values that a candidate stands for."""
        splitter, features, size = candidate
        return TreeSettings(splitter, self.max_features[features], self.node_sizes[size])

    def plainest(self, splitter: str) -> Candidate:
        """Return the candidate with these cuts to take if none can be told from another."""
        return splitter, self.plain, 0


class _Finalist(NamedTuple):
    """One of a pilot's best sizes of nodes. Its `bound` is its error plus its margin."""

    bound: float
    candidate: Candidate
    margin: float
    predictions: Predictions


class _Pilot(NamedTuple):
    """A pilot's error under each size of nodes, and its best sizes, from the lowest bound up."""

    errors: dict[Candidate, float]
    finalists: list[_Finalist]


@dataclass(eq=False)
class Search:
    """One forest's search. `say` reports its progress."""

    forest: Forest
    grid: Grid
    calibrates: bool
    say: Callable[[str], None]

    def run(
        self, rows: TrainingRows, sampler: RowSampler, seed: int
    ) -> tuple[list[TreeSettings], dict[str, Array]]:
        """Return each tree's settings, and the columns of the table of candidates."""
        generator, n_rows = np.random.default_rng(seed), sampler.n_rows
        rows, sampler = _sample(rows, sampler, generator)
        n_pilot_trees = np.clip(PILOT_SAMPLES // sampler.n_rows, *PILOT_TREES)
        seeds = generator.integers(2**31 - 1, size=n_pilot_trees)
        judge = Judge(rows.X, rows.target, sampler, seeds, calibrates=self.calibrates)
        errors: dict[Candidate, float] = {}
        turns = {self.grid.plainest(self.grid.splitters[0]): 1}
        if judge.can_tell_apart:
            # The best size of nodes grows about as the square root of the rows.
            scale = np.sqrt(sampler.n_rows / n_rows)
            sizes = [row_count(each, n_rows) * scale for each in self.grid.node_sizes]
            pilots = self._walk(rows, sampler, seeds, judge, sizes)
            errors = {each: error for pilot in pilots for each, error in pilot.errors.items()}
            if np.ptp(list(errors.values())) > 1e-9 * judge.variance:
                turns = self._turns(pilots, judge)
            else:
                errors = dict.fromkeys(turns, next(iter(errors.values())))

        candidates = list(errors | turns)
        settings = list(map(self.grid.settings, candidates))
        given = np.cumsum([turns.get(each, 0) for each in candidates])
        n_trees = np.diff(given * self.forest.n_estimators // given[-1], prepend=0)
        columns = (np.array(each, dtype=object) for each in zip(*settings, strict=True))
        table = dict(zip(TreeSettings._fields, columns, strict=True))
        estimates = np.array([errors.get(each, np.nan) for each in candidates])
        table |= {"error": judge.in_user_units(estimates), "n_trees": n_trees}
        order = (-n_trees).argsort(kind="stable")
        return [settings[index] for index in order.repeat(n_trees[order])], table

    def _turns(self, pilots: list[_Pilot], judge: Judge) -> dict[Candidate, int]:
        """Return the equal shares of the trees that candidates get."""
        if tied := _tied_splitters(pilots, judge):
            return dict.fromkeys(map(self.grid.plainest, tied), 1)
        finalists = (each for pilot in pilots for each in pilot.finalists)
        _, candidates, margins, predictions = zip(*finalists, strict=True)
        n_trees = self.forest.n_estimators
        turns = judge.best_mixture(predictions, np.array(margins), n_trees, min(TURNS, n_trees))
        return dict(zip(candidates, turns, strict=True))

    def _walk(
        self,
        rows: TrainingRows,
        sampler: RowSampler,
        seeds: Array,
        judge: Judge,
        sizes: list[float],
    ) -> list[_Pilot]:
        """Return the pilots that were grown.

        The error falls and then rises with the features drawn, and many features take long. So each
        splitter begins with its two fewest, and goes on for as long as the last is the best.
        """
        grid = self.grid
        first = self.forest._training(
            rows, sampler, grid.settings(grid.plainest(grid.splitters[0]))
        )
        grown: dict[str, list[_Pilot]] = {each: [] for each in grid.splitters}
        wanted = list(product(grown, range(len(grid.max_features))[: 2 if grid.walks else None]))
        while wanted:
            settings = (
                TreeSettings(cuts, grid.max_features[at], ceil(sizes[0])) for cuts, at in wanted
            )
            plans = [
                Plan(first.under(with_settings(first.rules, each, rows)), seeds)
                for each in settings
            ]
            pilots = self._judged(plans, wanted, judge, sizes)
            for (splitter, _), pilot in zip(wanted, pilots, strict=True):
                grown[splitter].append(pilot)
            so_far = [each for own in grown.values() for each in own]
            self.say(f"{len(so_far)} pilots of {len(seeds)} trees, on {sampler.n_rows} rows")
            if _tied_splitters(so_far, judge):
                break
            wanted = [
                (splitter, len(own))
                for splitter, own in grown.items()
                if len(own) < len(grid.max_features) and _last_is_best(own)
            ]
        return so_far

    def _judged(
        self, plans: list[Plan], wanted: list[tuple[str, int]], judge: Judge, sizes: list[float]
    ) -> list[_Pilot]:
        """Grow a pilot for each plan, and score it under each size of nodes."""
        trees, n_each = grow_forest(plans, self.forest.n_jobs), len(plans[0].seeds)

        def judged(index: int) -> _Pilot:
            pilot = trees.select(index * n_each, (index + 1) * n_each)
            found = {
                (*wanted[index], size): each
                for size, each in enumerate(judge.predictions(pilot, sizes))
            }
            errors = {at: judge.error_alone(found[at], self.forest.n_estimators) for at in found}
            best: list[_Finalist] = []
            for candidate, error in sorted(errors.items(), key=lambda each: each[1]):
                # A margin takes time to find, and is never negative.
                if len(best) < SIZES_KEPT or error < best[-1].bound:
                    margin = judge.margin(found[candidate])
                    new = _Finalist(max(error, 0) + margin, candidate, margin, found[candidate])
                    best = sorted([*best, new])[:SIZES_KEPT]
            return _Pilot(errors, best)

        return shared_out(judged, range(len(plans)))


def _last_is_best(pilots: list[_Pilot]) -> bool:
    bounds = [each.finalists[0].bound for each in pilots]
    return bounds[-1] <= (1 + CHANCE_SHARE) * min(bounds)


def _tied_splitters(pilots: list[_Pilot], judge: Judge) -> list[str]:
    """If a few huge numbers leave the ranking to chance, return the cuts not clearly worse."""
    bound, _, margin, best = min(each.finalists[0] for each in pilots)
    # Where trees agree, a wide margin comes from noisy rows, which all candidates miss alike.
    chance = min(margin, best.with_itself - best.with_others)
    if chance <= MOST_CHANCE * bound or not judge.has_heavy_tails:
        return []
    errors = (each for pilot in pilots for each in pilot.errors.items())
    return sorted({splitter for (splitter, *_), error in errors if error <= bound})


def _sample(
    rows: TrainingRows, sampler: RowSampler, generator: np.random.Generator
) -> tuple[TrainingRows, RowSampler]:
    """Return the rows that pilots grow on, and a sampler that draws the same share of them."""
    weighted = sampler.row_weights.nonzero()[0]
    size = max(SAMPLE_ROWS, SAMPLE_SHARE * len(weighted))
    if isinstance(rows.target, Classes):
        commonest = min(int(np.bincount(codes.take(weighted)).max()) for codes in rows.target.y)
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
