"""The models that ``arraywood compare`` fits, and what it keeps of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arraywood._arrays import Array
from arraywood.cli._preparing import Split, split_table
from arraywood.cli._table import Table
from arraywood.ensemble import RandomForestClassifier
from arraywood.linear_model import LogisticRegression
from arraywood.parity import ParityReport, cross_check
from arraywood.tree import DecisionTreeClassifier, format_tree

DEPTHS = (1, 2, 3, 4, 5, None)
SHOWN_TREE = "tree, depth 2"
DESCENT = "logistic, gradient descent"
FOREST = "forest, 100 trees"
_EPOCHS = 2000


@dataclass(frozen=True, eq=False)
class Result:
    """One of our models beside its twin."""

    name: str
    train_accuracy: float
    test_accuracy: float
    reference_accuracy: float
    report: ParityReport


@dataclass(frozen=True, eq=False)
class Comparison:
    """Everything that the command has found."""

    table: Table
    split: Split
    seed: int
    depths: dict[int | None, Result]
    models: dict[str, Result]

    @property
    def results(self) -> list[Result]:
        """Every result, once."""
        return list(dict.fromkeys([*self.depths.values(), *self.models.values()]))

    @property
    def ok(self) -> bool:
        """Whether every difference is explained."""
        return all(result.report.ok for result in self.results)

    @property
    def tree(self) -> DecisionTreeClassifier:
        """The tree of depth 2."""
        return self.models[SHOWN_TREE].report.estimator

    @property
    def importances(self) -> pd.Series:
        """The forest's importances, largest first."""
        values = self.models[FOREST].report.estimator.feature_importances_
        importances = pd.Series(values, self.split.X_train.columns)
        return importances.sort_values(ascending=False, kind="stable")

    def differences(self, result: Result) -> pd.DataFrame:
        """Return a result's differing rows, numbered from 1 among the table's data rows."""
        found = result.report.differences
        rows = self.split.X_test.index[found["row"].to_numpy(dtype=np.intp)]
        return found.assign(row=rows).sort_values("row")


def compare(table: Table, seed: int, announce: Callable[[str], None]) -> Comparison:
    """Cross-check every model, calling `announce` before each."""
    split = split_table(table, seed)
    descent = LogisticRegression(C=np.inf, solver="gd", max_iter=_EPOCHS)
    trees = {
        f"tree, depth {depth or 'unlimited'}": DecisionTreeClassifier(
            max_depth=depth, random_state=seed
        )
        for depth in DEPTHS
    }
    others = {
        "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
        DESCENT: make_pipeline(StandardScaler(), descent),
        FOREST: RandomForestClassifier(random_state=seed, n_jobs=-1),
        "forest, depth 2": RandomForestClassifier(max_depth=2, random_state=seed, n_jobs=-1),
    }
    results = {}
    for number, (name, model) in enumerate((trees | others).items(), start=1):
        announce(f"{number} of {len(trees) + len(others)}: {name}")
        report = cross_check(model, split.X_train, split.y_train, split.X_test)
        results[name] = Result(
            name,
            _accuracy(report.estimator.predict(split.X_train), split.y_train),
            _accuracy(report.estimator.predict(split.X_test), split.y_test),
            _accuracy(report.reference.predict(split.X_test), split.y_test),
            report,
        )
    depths = {depth: results[name] for depth, name in zip(DEPTHS, trees, strict=True)}
    return Comparison(
        table, split, seed, depths, {name: results[name] for name in (SHOWN_TREE, *others)}
    )


def _accuracy(predicted: Array, truth: pd.Series) -> float:
    return float(np.mean(predicted == truth.to_numpy()))


def as_json(comparison: Comparison) -> dict[str, Any]:
    """Return the results without timings or paths, so that equal data gives equal output."""
    table, split = comparison.table, comparison.split

    def described(result: Result) -> dict[str, Any]:
        return {
            "name": result.name,
            "train_accuracy": result.train_accuracy,
            "test_accuracy": result.test_accuracy,
            "sklearn_test_accuracy": result.reference_accuracy,
            "differing": len(result.report.differences),
            "causes": result.report.causes,
            "faults": result.report.faults,
            "differences": comparison.differences(result).drop(columns="detail").to_dict("records"),
        }

    return {
        "ok": comparison.ok,
        "seed": comparison.seed,
        "table": {
            "rows": len(table.labels),
            "train_rows": len(split.y_train),
            "test_rows": len(split.y_test),
            "rows_without_label": table.n_unlabelled,
            "target": table.labels.name,
            "classes": sorted(table.labels.unique().tolist()),
            "numeric_columns": table.numeric_columns,
            "text_columns": table.text_columns,
            "dropped_columns": table.dropped,
            "missing_cells": int(table.features.isna().sum().sum()),
            "notes": table.notes + split.notes,
        },
        "depths": [
            {"max_depth": depth} | described(each) for depth, each in comparison.depths.items()
        ],
        "tree": format_tree(comparison.tree),
        "models": [described(result) for result in comparison.models.values()],
        "importances": comparison.importances.round(10).to_dict(),
    }
