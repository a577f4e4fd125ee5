"""The models that ``arraywood compare`` fits, and what it keeps of each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arraywood.cli._preparing import Split, split_table
from arraywood.cli._scores import CLASS_SCORES, NUMBER_SCORES, scores
from arraywood.cli._table import Table
from arraywood.ensemble import RandomForestClassifier, RandomForestRegressor
from arraywood.linear_model import LogisticRegression
from arraywood.parity import ParityReport, cross_check
from arraywood.tree import DecisionTreeClassifier, DecisionTreeRegressor, format_tree

DEPTHS = (1, 2, 3, 4, 5, None)
DESCENT = "logistic, gradient descent"
FOREST = "forest, 100 trees"
RAW_TREE, RAW_FOREST = "tree, depth 2, raw columns", "forest, raw columns"
_EPOCHS = 2000

Scores = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Result:
    """One of our models, with its twin's test scores if it has one."""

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
    same_as = {RAW_TREE: "tree, depth 2", RAW_FOREST: FOREST}
    results: dict[str, Result] = {}
    for name, model in models.items():
        announce(name, len(results), len(models))
        if name not in same_as:
            results[name] = _result(name, model, split.X_train, split.X_test, split)
        elif split.raw_train.equals(split.X_train) and split.raw_test.equals(split.X_test):
            results[name] = replace(results[same_as[name]], name=name)
        else:
            results[name] = _result(name, model, split.raw_train, split.raw_test, split)
    depths = {depth: results[name] for depth, name in zip(DEPTHS, trees, strict=True)}
    shown = {name: results[name] for name in ("tree, depth 2", *others, *same_as)}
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
