"""What ``arraywood compare`` does with a table: split it, fit the models, and keep the results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arraywood._columns.parsing import read_cells
from arraywood.cli._errors import InputError
from arraywood.cli._table import Table
from arraywood.ensemble import (
    RandomForestClassifier,
    RandomForestClassifierCV,
    RandomForestRegressor,
    RandomForestRegressorCV,
)
from arraywood.linear_model import LogisticRegression
from arraywood.parity import ParityReport, cross_check
from arraywood.parity._scores import CLASS_SCORES, NUMBER_SCORES, scores
from arraywood.tree import DecisionTreeClassifier, DecisionTreeRegressor, format_tree

TEST_SHARE = 0.3
#: A text column gets a 0/1 column for each of its commonest levels, up to this many.
MAX_ENCODED_LEVELS = 15
DEPTHS = (1, 2, 3, 4, 5, None)
DESCENT = "logistic, gradient descent"
FOREST = "forest, 100 trees"
RAW_TREE, RAW_FOREST = "tree, depth 2, raw columns", "forest, raw columns"
TUNED_FOREST = "tuned forest, raw columns"
_EPOCHS = 2000

Scores = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test rows: as complete numbers, which scikit-learn needs, and raw."""

    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series
    raw_train: pd.DataFrame
    raw_test: pd.DataFrame
    notes: list[str]


def split_table(table: Table, seed: int) -> Split:
    """Split 70/30, keeping each class's share where the classes are large enough for that."""
    counts = table.target.value_counts()
    can_stratify = counts.min() >= 2 and ceil(TEST_SHARE * len(table.target)) >= len(counts)
    train, test = train_test_split(
        table.target.index.to_numpy(),
        test_size=TEST_SHARE,
        random_state=seed,
        stratify=table.target if can_stratify and not table.is_regression else None,
    )
    y_train = table.target.loc[train]
    if y_train.nunique() < 2:
        raise InputError(
            "The training rows hold only one value of the target. Add rows, or try another --seed."
        )

    encoded, notes = [], []
    raw_columns = []
    for name, cells in table.features.items():
        raw_column, column = _raw_and_plain(cells, table.time_kinds.get(name))
        raw_columns.append(raw_column)
        seen = column.loc[train].dropna()
        if column.dtype.kind != "O":
            _refuse_huge(column)
            encoded.append(column.fillna(seen.median() if len(seen) else 0))
            continue
        # Levels of equal frequency keep the order in which they first appear.
        codes, levels = pd.factorize(seen)
        common = levels[np.argsort(-np.bincount(codes), kind="stable")[:MAX_ENCODED_LEVELS]]
        encoded += [(column == level).rename(f"{name}={level}") for level in sorted(common)]
        if len(levels) > len(common):
            notes.append(
                f"Of the {len(levels):,} levels of {name}, the {len(common)} commonest are encoded."
            )
    names = pd.Index([column.name for column in encoded])
    if names.empty:
        raise InputError("The training rows have no values to predict from.")
    if names.has_duplicates:
        raise InputError(f"Encoding text gives a second column {names[names.duplicated()][0]}.")
    X = pd.concat(encoded, axis=1).astype(np.float64)
    raw = pd.concat(raw_columns, axis=1)
    y_test = table.target.loc[test]
    return Split(X.loc[train], y_train, X.loc[test], y_test, raw.loc[train], raw.loc[test], notes)


def _raw_and_plain(column: pd.Series, time_kind: str | None) -> tuple[pd.Series, pd.Series]:
    """Return a column with other text than times as levels; and with times as seconds."""
    if column.dtype.kind != "O":
        return column, column
    if time_kind:
        return column, pd.Series(
            read_cells(column, time_kind, None), column.index, name=column.name
        )
    return column.astype("category"), column


def _refuse_huge(column: pd.Series) -> None:
    if column.abs().max() > np.finfo(np.float32).max:
        raise InputError(
            f"Column {column.name} holds {column.abs().max():g}, more than scikit-learn's trees "
            "can take. Rescale it, or leave it out with --drop."
        )


@dataclass(frozen=True, eq=False)
class Result:
    """One of our models, with the test scores of scikit-learn's equivalent, if there is one."""

    name: str
    train_score: float
    test: Scores
    reference: Scores | None
    report: ParityReport


@dataclass(frozen=True, eq=False)
class Comparison:
    """Everything that the command has found. The `baseline` ignores every column."""

    table: Table
    split: Split
    seed: int
    depths: dict[int | None, Result]
    models: dict[str, Result]
    baseline: Scores

    @property
    def headings(self) -> dict[str, str]:
        """The scores' keys and headings; the first is the main score."""
        return NUMBER_SCORES if self.table.is_regression else CLASS_SCORES

    @property
    def results(self) -> list[Result]:
        """Every result, once."""
        return list(dict.fromkeys([*self.depths.values(), *self.models.values()]))

    @property
    def ok(self) -> bool:
        """Whether every difference is explained."""
        return all(result.report.ok for result in self.results)

    @property
    def tree(self) -> Any:
        """The tree of depth 2 on the raw columns."""
        return self.models[RAW_TREE].report.estimator

    @property
    def importances(self) -> pd.Series:
        """The importances of the forest on the raw columns, largest first."""
        values = self.models[RAW_FOREST].report.estimator.feature_importances_
        importances = pd.Series(values, self.split.raw_train.columns)
        return importances.sort_values(ascending=False, kind="stable")

    def differences(self, result: Result) -> pd.DataFrame:
        """Return a result's differing rows, numbered from 1 among the table's data rows."""
        found = result.report.differences
        rows = self.split.X_test.index[found["row"].to_numpy(dtype=np.intp)]
        return found.assign(row=rows).sort_values("row")


def compare(table: Table, seed: int, announce: Callable[[str, int, int], None]) -> Comparison:
    """Cross-check every model. `announce` gets each one's name, its number, and their total."""
    split = split_table(table, seed)
    is_regression = table.is_regression
    tree: Any = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    forest: Any = RandomForestRegressor if is_regression else RandomForestClassifier
    trees = {
        f"tree, depth {depth or 'unlimited'}": tree(max_depth=depth, random_state=seed)
        for depth in DEPTHS
    }
    descent = LogisticRegression(C=np.inf, solver="gd", max_iter=_EPOCHS)
    linear = {"logistic": LogisticRegression(), DESCENT: descent} if not is_regression else {}
    others = {name: make_pipeline(StandardScaler(), model) for name, model in linear.items()} | {
        FOREST: forest(random_state=seed, n_jobs=-1),
        "forest, depth 2": forest(max_depth=2, random_state=seed, n_jobs=-1),
    }
    models = trees | others | {RAW_TREE: trees["tree, depth 2"], RAW_FOREST: others[FOREST]}
    tuned: Any = RandomForestRegressorCV if is_regression else RandomForestClassifierCV
    models[TUNED_FOREST] = tuned(random_state=seed, n_jobs=-1)
    same_as = {RAW_TREE: "tree, depth 2", RAW_FOREST: FOREST}
    are_plain = split.raw_train.equals(split.X_train) and split.raw_test.equals(split.X_test)
    results: dict[str, Result] = {}
    for name, model in models.items():
        announce(name, len(results), len(models))
        if name in trees or name in others:
            results[name] = _result(name, model, split.X_train, split.X_test, split)
        elif name in same_as and are_plain:
            results[name] = replace(results[same_as[name]], name=name)
        else:
            results[name] = _result(name, model, split.raw_train, split.raw_test, split)
    depths = {depth: results[name] for depth, name in zip(DEPTHS, trees, strict=True)}
    shown = {name: results[name] for name in ("tree, depth 2", *others, *same_as, TUNED_FOREST)}
    dummy = (DummyRegressor if is_regression else DummyClassifier)().fit(
        split.X_train, split.y_train
    )
    return Comparison(table, split, seed, depths, shown, scores(dummy, split.X_test, split.y_test))


def _result(
    name: str, model: Any, X_train: pd.DataFrame, X_test: pd.DataFrame, split: Split
) -> Result:
    report = cross_check(model, X_train, split.y_train, X_test)
    theirs = None if report.reference is None else scores(report.reference, X_test, split.y_test)
    train_score = float(report.estimator.score(X_train, split.y_train))
    return Result(name, train_score, scores(report.estimator, X_test, split.y_test), theirs, report)


def as_json(comparison: Comparison) -> dict[str, Any]:
    """Return the results without timings or paths, so that equal data gives equal output."""
    table = comparison.table
    split = comparison.split
    keys = list(comparison.headings)

    def described(result: Result) -> dict[str, Any]:
        return {
            "name": result.name,
            f"train_{keys[0]}": result.train_score,
            **{f"test_{key}": result.test[key] for key in keys},
            **{f"sklearn_test_{key}": (result.reference or {}).get(key) for key in keys},
            "differing": len(result.report.differences),
            "largest_gap": None
            if result.reference is None
            else round(result.report.largest_gap, 10),
            "causes": result.report.causes,
            "faults": result.report.faults,
            "differences": comparison.differences(result).drop(columns="detail").to_dict("records"),
        }

    return {
        "ok": comparison.ok,
        "seed": comparison.seed,
        "table": {
            "rows": len(table.target),
            "train_rows": len(split.y_train),
            "test_rows": len(split.y_test),
            "rows_without_label": table.n_unlabelled,
            "target": table.target.name,
            "classes": None if table.is_regression else sorted(table.target.unique().tolist()),
            "numeric_columns": table.numeric_columns,
            "text_columns": table.text_columns,
            "dropped_columns": table.dropped,
            "missing_cells": int(table.features.isna().sum().sum()),
            "notes": table.notes + split.notes,
        },
        "baseline": {f"test_{key}": value for key, value in comparison.baseline.items()},
        "depths": [
            {"max_depth": depth} | described(each) for depth, each in comparison.depths.items()
        ],
        "tree": format_tree(comparison.tree),
        "models": [described(result) for result in comparison.models.values()],
        "importances": comparison.importances.round(10).to_dict(),
    }
