"""The benchmark's command line."""

import argparse
import warnings
from time import perf_counter

from threadpoolctl import threadpool_limits

import arraywood
from arraywood.cli import main as command
from benchmarks import (
    boosters,
    cases,
    core,
    cores,
    dates,
    drawn_groups,
    first_run,
    groups,
    intervals,
    levels,
    logistic,
    options,
    p_values,
    paths,
    peers,
    publishing,
    serving,
    tuned,
)
from benchmarks.datasets import SETS

TABLES = {
    "tree": core.tree,
    "forest": core.forest,
    "extra-trees": core.extra_trees,
    "regression-tree": core.regression_tree,
    "regression-forest": core.regression_forest,
    "regression-extra-trees": core.regression_extra_trees,
    "jobs": core.jobs,
    "cores": cores.fits,
    "cores-calls": cores.calls,
    "importances": cores.first_importances,
    "tuned": tuned.summary,
    "tuned-errors": tuned.errors,
    "tuned-times": tuned.times,
    "tuned-search": tuned.against_a_search,
    "predict": core.predict,
    "one-row": core.one_row,
    "unseen": core.unseen,
    "text": core.text,
    "outputs": options.outputs,
    "monotonic": options.monotonic,
    "poisson": options.poisson,
    "absolute-error": options.absolute_error,
    "memory": options.memory,
    "other": cases.other,
    "awkward": cases.awkward,
    "categories": cases.categories,
    "levels": levels.many_levels,
    "groups": groups.forests,
    "groups-tree": groups.trees,
    "intervals": intervals.forests,
    "intervals-extra-trees": intervals.extra_trees,
    "drawn-groups": drawn_groups.new_groups,
    "repeated-rows": drawn_groups.repeated_rows,
    "dates": dates.later_dates,
    "dates-noise": dates.noise,
    "dates-intervals": dates.later_intervals,
    "scale": cases.scale_up,
    "files": cases.files,
    "first-run": first_run.first_run,
    "compiling": first_run.compiling,
    "logistic": logistic.raw,
    "logistic-standardised": logistic.standardised,
    "logistic-lasso": logistic.lasso,
    "logistic-text": logistic.text,
    "logistic-paths": paths.against_sklearn,
    "logistic-defaults": paths.under_defaults,
    "logistic-loans": paths.on_loans,
    "logistic-p-values": p_values.on_noise,
    "shapley": serving.shapley,
    "records": serving.records,
    "peers": peers.peers,
    "peers-predict": peers.peers_predict,
    "peers-glmnet": paths.against_glmnet,
    "peers-glmnet-grid": paths.on_glmnets_grid,
    "peers-glmnet-classes": paths.of_several_classes,
    "peers-glmnet-default": paths.against_glmnets_default,
    "peers-adelie": paths.against_adelie,
    "peers-xgboost": boosters.predict,
    "peers-xgboost-shapley": boosters.shapley,
}


def main():
    """Run the tables that the arguments name."""
    parser = argparse.ArgumentParser(
        prog="nox -s bench --", description="Measure beside scikit-learn."
    )
    parser.add_argument(
        "tables", nargs="*", help=f"of {', '.join(TABLES)} (default: all but peers)"
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--rounds", type=int, default=3, help="fewest rounds of each timing")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    asked = parser.parse_args()
    if unknown := set(asked.tables) - set(TABLES):
        parser.error(f"unknown tables: {', '.join(sorted(unknown))}")
    if asked.write and asked.sets != SETS:
        parser.error("--write needs all sets")
    names = asked.tables or [name for name in TABLES if "peers" not in name]
    warnings.simplefilter("ignore")
    logistic_tables = "logistic", "peers-glmnet", "peers-adelie"
    arraywood.set_config(engine="numba")
    command(["compile"])
    for name in names:
        print(f"\n{TABLES[name].__doc__}")
        rows, start = [], perf_counter()
        with threadpool_limits(None if name.startswith(logistic_tables) else 1):
            for row in TABLES[name](asked.sets, asked.rounds):
                if not rows:
                    print(publishing.line(row))
                print(publishing.line(row.values()), flush=True)
                rows.append(row)
        if "set" in rows[0] and "ratio" in rows[0]:
            rows.append(publishing.summary(rows))
            print(publishing.line(rows[-1].values()))
        print(f"{name} took {perf_counter() - start:.0f} s.", flush=True)
        if asked.write:
            publishing.write_table(name, rows)
    if asked.write and set(names) & set(publishing.CHARTED):
        publishing.write_chart()
    if asked.write and {"tuned-errors", "tuned-times"} & set(names):
        tuned.write_chart()


if __name__ == "__main__":
    main()
