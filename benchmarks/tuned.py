"""The tuned forests, beside default forests, boosting and a search: errors and times."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import gmean, loguniform, uniform
from sklearn import ensemble
from sklearn.model_selection import RandomizedSearchCV, train_test_split

import arraywood
from benchmarks import publishing
from benchmarks.measuring import duration, on_engine, seconds_of
from benchmarks.tuned_tables import CLASSES, TABLES, UNSEEN, as_codes, load

BASE, TUNED, DEFAULT = "scikit-learn's forest", "our tuned forest", "our default forest"
BOOSTERS = "histogram boosting", "LightGBM"
_SMALL_ROWS = 1100


def _models(name, seed):
    import lightgbm

    kind = "Classifier" if name in CLASSES else "Regressor"
    classes = {
        BASE: getattr(ensemble, f"RandomForest{kind}"),
        DEFAULT: getattr(arraywood, f"RandomForest{kind}"),
        TUNED: getattr(arraywood, f"RandomForest{kind}CV"),
        BOOSTERS[0]: getattr(ensemble, f"HistGradientBoosting{kind}"),
        BOOSTERS[1]: partial(getattr(lightgbm, f"LGBM{kind}"), n_jobs=1, verbose=-1),
    }
    return {label: each(random_state=seed) for label, each in classes.items()}


def splits(name):
    """Yield a table's training and test rows, each time with other ones held out."""
    X, y = load(name)
    n_splits = 6 if len(y) <= 1200 else 3 if len(y) <= 12_000 else 2 if len(y) <= 100_000 else 1
    for seed in range(n_splits):
        strata = y if name in CLASSES else None
        yield train_test_split(X, y, test_size=0.25, random_state=seed, stratify=strata)


def losses(model, X, y):
    """Return the squared error or Brier score, and for classes the log loss."""
    if not hasattr(model, "predict_proba"):
        return {"error": np.mean((model.predict(X) - y) ** 2)}
    proba = model.predict_proba(X)
    brier = ((proba - np.eye(proba.shape[1])[y]) ** 2).sum(axis=1).mean()
    return {"error": brier, "log loss": -np.log(proba[np.arange(len(y)), y].clip(1e-15)).mean()}


@cache
def _measured(name):
    """Return each model's means over a table's splits."""
    records = []
    for seed, (X, X_test, y, y_test) in enumerate(splits(name)):
        for label, model in _models(name, seed).items():
            train, test = map(as_codes, (X, X_test)) if label == BASE else (X, X_test)
            fit = partial(model.fit, train, y)
            if label in (DEFAULT, TUNED) and name == next(iter(TABLES)):
                fit()  # Imports what a first fit does.
            record = {"model": label, "seconds": seconds_of(fit)} | losses(model, test, y_test)
            if label == TUNED:
                record["optimism"] = model.oob_score_ - model.score(test, y_test)
                record["on NumPy"] = np.nan if seed else seconds_of(on_engine("numpy", fit))
            records.append(record)
    return pd.DataFrame(records).groupby("model", sort=False).mean()


def _relative(name):
    means = _measured(name)
    return (means / means.loc[BASE]).assign(
        **{"on NumPy": means["on NumPy"] / means["seconds"][BASE]}
    )


def _label(name):
    return name + ", unseen" * (name in UNSEEN)


def summary(*_):
    """The tuned forests' errors and times, over those of scikit-learn's default forest."""
    designed_on = [name for name in TABLES if name not in UNSEEN]
    for part, names in {"all": TABLES, "designed on": designed_on, "unseen": UNSEEN}.items():
        for model in TUNED, DEFAULT, *BOOSTERS:
            table = pd.DataFrame({name: _relative(name).loc[model] for name in names}).T
            has_classes = table.index.isin(CLASSES)
            tuned = [_relative(name)["error"][TUNED] for name in names]
            yield {
                "tables": f"{part} ({len(names)})",
                "model": model,
                "squared error": f"{gmean(table['error'][~has_classes]):.3f}",
                "Brier score": f"{gmean(table['error'][has_classes]):.3f}",
                "log loss": f"{gmean(table['log loss'][has_classes]):.3f}",
                "beats the tuned forest on": f"{(table['error'] < tuned).sum()}" * (model != TUNED),
                "times as fast": f"{1 / gmean(table['seconds']):.2f}",
                "NumPy alone": f"{1 / gmean(table['on NumPy']):.2f}" * (model == TUNED),
            }


def errors(*_):
    """Each table's error, over that of scikit-learn's default forest."""
    for name in TABLES:
        shown = {
            model: f"{_relative(name)['error'][model]:.3f}" for model in (TUNED, DEFAULT, *BOOSTERS)
        }
        n_rows, n_columns = load(name)[0].shape
        optimism = {"out of bag, less held out": f"{_measured(name)['optimism'][TUNED]:+.3f}"}
        size = {"rows": f"{n_rows:,}", "columns": str(n_columns)}
        yield {"table": _label(name)} | size | shown | optimism


def times(*_):
    """Each table's fit, against one default fit of scikit-learn's forest."""
    for name in TABLES:
        relative, seconds = _relative(name), _measured(name)["seconds"]
        yield {
            "table": _label(name),
            TUNED: f"{1 / relative['seconds'][TUNED]:.2f}",
            "NumPy alone": f"{1 / relative['on NumPy'][TUNED]:.2f}",
            **{model: f"{1 / relative['seconds'][model]:.1f}" for model in BOOSTERS},
            "ours": duration(seconds[TUNED]),
            "scikit-learn": duration(seconds[BASE]),
        }


def against_a_search(*_):
    """The tuned forests' error over that of a randomised search, on the small tables."""
    space = {"max_features": uniform(0.05, 0.95), "min_samples_leaf": loguniform(1e-3, 0.05)}
    ratios = []
    for name in (each for each in TABLES if len(load(each)[1]) <= _SMALL_ROWS):
        scoring = "neg_brier_score" if name in CLASSES else "neg_mean_squared_error"
        ours = theirs = 0
        for seed, (X, X_test, y, y_test) in zip(range(3), splits(name), strict=False):
            models = _models(name, seed)
            search = RandomizedSearchCV(
                models[BASE], space, n_iter=30, scoring=scoring, n_jobs=-1, random_state=seed
            )
            theirs += losses(search.fit(as_codes(X), y), as_codes(X_test), y_test)["error"]
            ours += losses(models[TUNED].fit(X, y), X_test, y_test)["error"]
        ratios.append(ours / theirs)
        yield {"table": _label(name), "error": f"{ratios[-1]:.3f}"}
    yield {"table": "geometric mean", "error": f"{gmean(ratios):.3f}"}


def write_chart():
    """Draw the geometric means of error against time, from the page's tables."""
    from matplotlib.figure import Figure

    errors, speeds = (
        pd.DataFrame(publishing.read_table(name))[[TUNED, *BOOSTERS]].astype(float)
        for name in ("tuned-errors", "tuned-times")
    )
    has_classes = np.isin(list(TABLES), list(CLASSES))
    panels = {"Classes: Brier score": has_classes, "Numbers: squared error": ~has_classes}
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for ax, (title, rows) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        points = {
            each: (1 / gmean(speeds[each][rows]), gmean(errors[each][rows])) for each in errors
        }
        for model, point in (points | {BASE: (1, 1)}).items():
            colour = "#0072b2" if model == TUNED else "#666666"
            ax.scatter(*point, 140 if model == TUNED else 50, colour)
            style = {"color": colour, "weight": "bold" if model == TUNED else None, "ha": "center"}
            offset = 0, -16 if model in BOOSTERS else 10
            ax.annotate(model, point, offset, textcoords="offset points", **style)
        ax.set(xscale="log", title=f"{title}, {rows.sum()} tables", xlim=(0.045, 2.2), ymargin=0.2)
        ax.set_xticks([0.1, 0.2, 0.5, 1], ["0.1", "0.2", "0.5", "1"])
        ax.set_xticks([], minor=True)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("time to fit, over scikit-learn's forest", fontsize=10)
    figure.supylabel("held-out error, over scikit-learn's forest", fontsize=10)
    figure.savefig(publishing.PAGE.with_name("tuned.png"), dpi=110)
