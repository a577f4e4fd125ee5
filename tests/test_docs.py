"""The examples, and the code in the docs and docstrings, run. The docs' links lead somewhere."""

import doctest
import re
import runpy
import shutil
from types import SimpleNamespace

import pytest
from matplotlib import pyplot
from sklearn.metrics import log_loss

import arraywood
import arraywood.parity
from tests.helpers import DATA, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
# The one example on the page about engines needs a cluster; the dask session covers it.
RUNNABLE = [p for p in PAGES if p.stem != "kernels" and "```python" in p.read_text("utf-8")]


@pytest.fixture
def beside_the_data(tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_code_runs(page, beside_the_data):
    names = {}
    exec("\n".join(PYTHON_BLOCK.findall(page.read_text("utf-8"))), names)
    assert len(names) > 1


@pytest.fixture
def example(beside_the_data, monkeypatch):
    """Return a function that runs the example of some number, and gives its variables."""
    monkeypatch.setattr(pyplot, "show", lambda: None)

    def run(number):
        (script,) = (ROOT / "examples").glob(f"{number}_*.py")
        names = runpy.run_path(str(script))
        assert pyplot.get_fignums()
        return SimpleNamespace(**names)

    return run


def test_equal_accuracy_is_not_equal_predictions(example):
    shown = example(1)
    trees = shown.by_depth
    assert (trees["arraywood"] - trees["scikit-learn"]).abs().max() < 0.01
    assert trees["rows that differ"].iloc[0] == 0
    assert trees["rows that differ"].iloc[-1] > 50
    assert shown.solvers["1000 epochs"].loss_curve_[-1] == pytest.approx(shown.least_loss, 1e-4)


def test_the_ported_pipeline_is_calibrated_and_checked(example):
    shown = example(2)
    before, after = (
        log_loss(shown.y_test, each.predict_proba(shown.X_test))
        for each in (shown.search, shown.calibrated)
    )
    assert after < before
    assert shown.report.ok


def test_groups_make_scores_honest_and_the_season_helps(example, monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")
    shown = example(3)
    by_row, by_agent = map(shown.scores, shown.agents.values())
    assert by_row["out-of-bag R2"] > by_row["R2"] + 0.08
    assert by_agent["out-of-bag R2"] == pytest.approx(by_agent["R2"], abs=0.05)
    assert by_row["covered"] < 0.86 < by_agent["covered"] < 0.94
    by_order, by_default, by_month = map(shown.scores, shown.forecasts.values())
    assert by_default["R2"] > by_order["R2"] + 0.5
    assert by_default["covered"] < by_month["covered"]


def test_the_scorecard_drops_terms_and_clustering_widens_errors(example):
    shown = example(4)
    assert 0 < len(shown.coef) < len(shown.model.terms_)
    independent = shown.plain.summary(shown.kept, shown.y_test)
    assert (shown.table["std_err"] / independent["std_err"]).filter(like="month").min() > 1.2


def test_the_shipped_pipeline_predicts_as_it_did(example):
    shown = example(5)
    assert (shown.served.predict_proba(shown.X) == shown.pipeline.predict_proba(shown.X)).all()


def test_the_tuned_forest_has_the_lower_losses(example, monkeypatch):
    monkeypatch.setenv("ARRAYWOOD_ENGINE", "numba")
    default, tuned = example(6).results.values()
    assert tuned["Brier score"] < default["Brier score"]
    assert tuned["log loss"] < 0.9 * default["log loss"]
    assert tuned["out-of-bag accuracy"] == pytest.approx(tuned["accuracy"], abs=0.02)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", [arraywood, arraywood.tree, arraywood.parity])
def test_public_names_are_in_the_reference_and_their_examples_hold(module):
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in module.__all__:
        public = getattr(module, name)
        assert re.search(rf"[` ]{name}\b", reference), name
        for parameter in public().get_params() if hasattr(public, "get_params") else []:
            assert f"\n{parameter} : " in public.__doc__, parameter
        examples = doctest.DocTestParser().get_doctest(
            public.__doc__, {name: public}, name, None, 0
        )
        assert doctest.DocTestRunner().run(examples).failed == 0
