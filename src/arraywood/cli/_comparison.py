"""What ``arraywood compare`` does with a table: split it, fit the models, and keep the results."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arraywood import ensemble, linear_model, tree
from arraywood.cli._errors import InputError
from arraywood.cli._table import Table
from arraywood.parity import ParityReport, cross_check
from arraywood.parity._scores import CLASS_SCORES, NUMBER_SCORES, scores

TEST_SHARE = 0.3
#: A text column gets a 0/1 column for each of its commonest levels, up to this many.
MAX_ENCODED_LEVELS = 15
TREES = {depth: f"tree, depth {depth or 'unlimited'}" for depth in (1, 2, 3, 4, 5, None)}
DESCENT = "logistic, gradient descent"
FOREST = "forest, 100 trees"
RAW_TREE, RAW_FOREST = "tree, depth 2, raw columns", "forest, raw columns"
_ON_PLAIN_COLUMNS = {RAW_TREE: TREES[2], RAW_FOREST: FOREST}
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
    for name, cells in table.features.items():
        column = table.seconds.get(name, cells).loc[cells.index]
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
    raw = table.features.astype(dict.fromkeys(table.level_columns, "category"))
    y_test = table.target.loc[test]
    return Split(X.loc[train], y_train, X.loc[test], y_test, raw.loc[train], raw.loc[test], notes)


def _refuse_huge(column: pd.Series) -> None:
    if column.abs().max() > np.finfo(np.float32).max:
        raise InputError(
            f"Column {column.name} holds {column.abs().max():g}, more than scikit-learn's trees "
            "can take. Rescale it, or leave it out with --drop."
        )


@dataclass(frozen=True, eq=False)
class Result:
    """One of our models, with the test scores of scikit-learn's equivalent, if there is one."""

    train_score: float
    test: Scores
    reference: Scores
    report: ParityReport


@dataclass(frozen=True, eq=False)
class Comparison:
    """Everything that the command has found. The `baseline` ignores every column."""

    table: Table
    split: Split
    seed: int
    results: dict[str, Result]
    baseline: Scores

    @property
    def headings(self) -> dict[str, str]:
        """The scores' keys and headings; the first is the main score."""
        return NUMBER_SCORES if self.table.is_regression else CLASS_SCORES

    @property
    def depths(self) -> dict[int | None, Result]:
        """The results of the trees, by depth."""
        return {depth: self.results[name] for depth, name in TREES.items()}

    @property
    def models(self) -> dict[str, Result]:
        """The results of the tree of depth 2, and of the other kinds of model."""
        names = [TREES[2], *(name for name in self.results if name not in TREES.values())]
        return {name: self.results[name] for name in names}

    @property
    def ok(self) -> bool:
        """Whether every difference is explained."""
        return all(result.report.ok for result in self.results.values())

    @property
    def tree_text(self) -> str:
        """The rules of the tree of depth 2 on the raw columns."""
        return tree.format_tree(self.results[RAW_TREE].report.estimator)

    @property
    def importances(self) -> pd.Series:
        """The importances of the forest on the raw columns, largest first."""
        values = self.results[RAW_FOREST].report.estimator.feature_importances_
        importances = pd.Series(values, self.split.raw_train.columns)
        return importances.sort_values(ascending=False, kind="stable")

    def differences(self, result: Result) -> pd.DataFrame:
        """Return a result's differing rows, numbered from 1 among the table's data rows."""
        found = result.report.differences
        rows = self.split.X_test.index[found["row"].to_numpy(dtype=np.intp)]
        return found.assign(row=rows).sort_values("row")


def compare(table: Table, seed: int) -> Comparison:
    """Cross-check every model, and on a terminal show which one is under way."""
    split, models = split_table(table, seed), _models(table.is_regression, seed)
    are_plain = split.raw_train.equals(split.X_train) and split.raw_test.equals(split.X_test)
    results: dict[str, Result] = {}
    with Console(stderr=True).status("", spinner="line") as status:
        for number, (name, model) in enumerate(models.items(), start=1):
            status.update(f"{number}/{len(models)} {name}")
            if are_plain and name in _ON_PLAIN_COLUMNS:
                results[name] = results[_ON_PLAIN_COLUMNS[name]]
            elif name.endswith("raw columns"):
                results[name] = _result(model, split.raw_train, split.raw_test, split)
            else:
                results[name] = _result(model, split.X_train, split.X_test, split)
    dummy = DummyRegressor() if table.is_regression else DummyClassifier()
    baseline = scores(dummy.fit(split.X_train, split.y_train), split.X_test, split.y_test)
    return Comparison(table, split, seed, results, baseline)


def _models(is_regression: bool, seed: int) -> dict[str, BaseEstimator]:
    """Return the unfitted models, by name."""
    single = tree.DecisionTreeRegressor if is_regression else tree.DecisionTreeClassifier
    forest = ensemble.RandomForestRegressor if is_regression else ensemble.RandomForestClassifier
    tuned = ensemble.RandomForestRegressorCV if is_regression else ensemble.RandomForestClassifierCV
    models: dict[str, BaseEstimator] = {
        name: single(max_depth=depth, random_state=seed) for depth, name in TREES.items()
    }
    if not is_regression:
        descent = linear_model.LogisticRegression(C=np.inf, solver="gd", max_iter=_EPOCHS)
        models["logistic"] = make_pipeline(StandardScaler(), linear_model.LogisticRegression())
        models[DESCENT] = make_pipeline(StandardScaler(), descent)
    models[FOREST] = forest(random_state=seed, n_jobs=-1)
    models["forest, depth 2"] = forest(max_depth=2, random_state=seed, n_jobs=-1)
    models |= {raw: models[plain] for raw, plain in _ON_PLAIN_COLUMNS.items()}
    return models | {"tuned forest, raw columns": tuned(random_state=seed, n_jobs=-1)}


def _result(model: BaseEstimator, train: pd.DataFrame, test: pd.DataFrame, split: Split) -> Result:
    report = cross_check(model, train, split.y_train, test)
    theirs = {} if report.no_twin else scores(report.reference, test, split.y_test)
    train_score = float(report.estimator.score(train, split.y_train))
    return Result(train_score, scores(report.estimator, test, split.y_test), theirs, report)


def as_json(comparison: Comparison) -> dict[str, Any]:
    """Return the results without timings or paths, so that equal data gives equal output."""
    table = comparison.table
    split = comparison.split
    keys = list(comparison.headings)

    def described(name: str) -> dict[str, Any]:
        result = comparison.results[name]
        return {
            "name": name,
            f"train_{keys[0]}": result.train_score,
            **{f"test_{key}": result.test[key] for key in keys},
            **{f"sklearn_test_{key}": result.reference.get(key) for key in keys},
            "differing": len(result.report.differences),
            "largest_gap": round(result.report.largest_gap, 10) if result.reference else None,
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
        "depths": [{"max_depth": depth} | described(name) for depth, name in TREES.items()],
        "tree": comparison.tree_text,
        "models": [described(name) for name in comparison.models],
        "importances": comparison.importances.round(10).to_dict(),
    }
