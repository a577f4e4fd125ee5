"""export_text and export_graphviz give scikit-learn's output, and take what it cannot."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

from arraywood import DecisionTreeClassifier, DecisionTreeRegressor
from arraywood.tree import export_graphviz, export_text
from tests.helpers import real_set

X, y = real_set("wine")
WEIGHT = 1 + np.arange(len(y)) % 3 / 2
TREES = {
    "classes": DecisionTreeClassifier().fit(X, y),
    "weighted": DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=6).fit(X, y, WEIGHT),
    "numbers": DecisionTreeRegressor(max_depth=3).fit(X[:, 1:], X[:, 0]),
    "two numbers": DecisionTreeRegressor(max_depth=2).fit(X[:, 2:], X[:, :2]),
}


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1, "spacing": 1, "decimals": 4},
        {"show_weights": True, "class_names": list("abc")},
    ],
    ids=str,
)
def test_text_is_scikit_learns(name, options):
    twin = TREES[name].to_sklearn()
    assert export_text(TREES[name], **options) == sklearn.tree.export_text(twin, **options)
    assert export_text(twin, **options) == sklearn.tree.export_text(twin, **options)


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"filled": True, "rounded": True, "rotate": True, "node_ids": True, "class_names": True},
        {"label": "root", "proportion": True, "impurity": False, "precision": 2},
        {"special_characters": True, "leaves_parallel": True, "max_depth": 1, "filled": True},
    ],
    ids=str,
)
def test_graph_is_scikit_learns(name, options):
    twin = TREES[name].to_sklearn()
    ours, theirs = (
        export_graphviz(TREES[name], **options),
        sklearn.tree.export_graphviz(twin, **options),
    )
    # Theirs shows a whole count as 59.0 where rounding has left a trace in it.
    assert re.sub(r"\.0\b", "", ours) == re.sub(r"\.0\b", "", theirs)
    assert export_graphviz(twin, **options) == sklearn.tree.export_graphviz(twin, **options)


def test_levels_and_odd_names(tmp_path):
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"<b>": ['a"', "z\\"]}), [0, 1])
    assert export_text(tree).startswith('|--- <b> in {a"}\n|   |--- class: 0\n')
    assert '"<b> in {a\\"}\\n' in export_graphviz(tree)
    assert "&lt;b&gt; in" in export_graphviz(tree, special_characters=True)
    export_graphviz(tree, tmp_path / "tree.dot")
    export_graphviz(tree, file := io.StringIO())
    assert (tmp_path / "tree.dot").read_text() == file.getvalue() == export_graphviz(tree)


def test_several_outputs_have_no_line_for_the_class():
    tree = DecisionTreeClassifier(max_depth=1).fit(X, np.c_[y, y > 0])
    assert export_graphviz(tree, class_names=True) == export_graphviz(tree)


def test_a_very_deep_tree():
    tree = DecisionTreeClassifier().fit(np.arange(1200)[:, None], np.arange(1200) % 2)
    assert export_graphviz(tree, filled=True).count("->") == 2398
    assert "truncated branch of depth 1189" in export_text(tree)
