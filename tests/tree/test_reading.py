"""format_tree, tree_rules and plot_tree."""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from arraywood import (
    DecisionTreeClassifier,
    RandomForestClassifier,
    format_tree,
    plot_tree,
    tree_rules,
)
from tests.helpers import penguins, real_set


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def fitted(values, y, name="x", **settings):
    return DecisionTreeClassifier(**settings).fit(pd.DataFrame({name: values}), y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_text(dtype):
    width = np.array([0.2, 0.3, 1.3, 1.5, 2.3, 2.5], dtype=dtype)
    y = np.repeat(["setosa", "versicolor", "virginica"], 2)
    stump = "width <= 0.8000\n  setosa\nwidth > 0.8000\n"
    assert format_tree(fitted(width, y, "width", max_depth=1)) == stump + "  versicolor\n"
    assert format_tree(fitted(width, y, "width")) == (
        stump + "  width <= 1.9000\n    versicolor\n  width > 1.9000\n    virginica\n"
    )


@pytest.mark.parametrize(
    "pair",
    [
        (2e-9, 8e-9),
        (0.12341, 0.12342),
        (-1e-5, 0),
        (1, 1 + 2**-52),
        (1e-300, 3e-300),
        (1e300, 1.7e308),
        (0, 5e-324),
    ],
)
def test_printed_thresholds_part_the_same_values(pair):
    text = format_tree(fitted(pair, [0, 1])).split()[2]
    assert pair[0] <= float(text) < pair[1]
    assert len(text) < 25


def test_missing_values_are_spelled_out():
    assert format_tree(fitted([7, 8, np.nan, np.nan], [0, 0, 1, 1])) == (
        "x is not missing\n  0\nx is missing\n  1\n"
    )
    assert (
        format_tree(fitted([7, 8, np.nan], [0, 1, 0]))
        == "x <= 7.5000 or missing\n  0\nx > 7.5000\n  1\n"
    )


def test_levels_and_odd_names():
    tree = fitted(["Dream", "Torgersen", "Biscoe"], ["a\nb", "\x1b[31m", "a\nb"], "island")
    assert (
        format_tree(tree)
        == "island in {Torgersen}\n  \\x1b[31m\nisland in {Biscoe, Dream}\n  a\\nb\n"
    )
    assert format_tree(fitted([1, 1], ["a", "a"])) == "a\n"


def test_only_our_trees_are_taken():
    with pytest.raises(TypeError, match="estimators_"):
        format_tree(RandomForestClassifier())
    with pytest.raises(ValueError, match="1 names"):
        format_tree(fitted([0, 1], [0, 1]), feature_names=["a", "b"])


def test_rules_merge_conditions_and_select_their_leafs_rows():
    X, y = real_set("wine")
    X = pd.DataFrame(X[:, :2], columns=["a", "b"])
    tree = DecisionTreeClassifier(max_depth=5).fit(X, y)
    rules = tree_rules(tree)
    assert len(rules) == tree.get_n_leaves()
    for leaf, (conditions, label, probability, n_rows) in rules.iterrows():
        rows = X.query(conditions)
        assert conditions.count(" and ") <= 1
        assert len(rows) == n_rows
        assert set(tree.apply(rows)) == {leaf}
        assert (tree.predict(rows)[0], tree.predict_proba(rows).max()) == (label, probability)


def test_rules_merge_levels_and_missing():
    assert tree_rules(fitted(list("aabbc"), [0, 0, 1, 1, 2]))[
        "conditions"
    ].sort_values().tolist() == [
        "x in {a}",
        "x in {b}",
        "x in {c}",
    ]
    rules = tree_rules(fitted([1, 1, 1, 2, 3, np.nan], [0, 0, 0, 1, 2, 1]))
    assert rules["conditions"].tolist() == [
        "x <= 1.5000",
        "1.5000 < x <= 2.5000 or missing",
        "x > 2.5000",
    ]


@pytest.mark.parametrize("size", [None, (6, 4)])
@pytest.mark.parametrize("name", ["digits", "penguins"])
def test_boxes_do_not_overlap_and_hold_their_text(name, size):
    tree = DecisionTreeClassifier(max_depth=4).fit(
        *(penguins() if name == "penguins" else real_set(name))
    )
    ax = plot_tree(tree, ax=size and pyplot.figure(figsize=size, dpi=300).subplots())
    ax.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches if patch.get_linewidth()]
    captions = [text.get_window_extent() for text in ax.texts if " row" in text.get_text()]
    assert len(boxes) == len(captions) == tree.tree_.node_count
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    for box, caption in zip(boxes, captions, strict=True):
        assert box.contains(*caption.min)
        assert box.contains(*caption.max)
        assert ax.figure.bbox.contains(*box.max)


def test_plot_shows_names_as_typed():
    ax = plot_tree(fitted(["$a$", r"$\nope$"], ["_low", "<b>"], "$x$"))
    ax.figure.canvas.draw()
    assert ax.texts[0].get_text() == "$x$ in {$\\nope$}?\n2 rows\n<b> 50%\n_low 50%"
    assert not ax.texts[0].get_parse_math()


def test_large_trees_are_cut_short_or_refused():
    tree = DecisionTreeClassifier().fit(*real_set("diamonds"))
    assert any("splits further" in text.get_text() for text in plot_tree(tree).texts)
    with pytest.raises(ValueError, match="more than 256 leaves"):
        plot_tree(tree, max_depth=50)


def test_missing_matplotlib_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot_tree(fitted([0, 1], [0, 1]))


def test_levels_are_quoted_where_they_could_be_misread():
    assert format_tree(fitted(["a, b", "a", "b"], [1, 0, 0])) == (
        "x in {a, b}\n  0\nx in {'a, b'}\n  1\n"
    )
    odd = fitted(["", " a", "a}", "a\nb", "missing", "z"], [0, 0, 0, 0, 0, 1])
    assert format_tree(odd).startswith("x in {'', ' a', 'a\\nb', 'a}', 'missing'}\n")
    mixed = fitted([1, "2"], [0, 1], categorical_features=["x"])
    assert format_tree(mixed) == "x in {1}\n  0\nx in {'2'}\n  1\n"


def test_long_sets_are_shortened_but_whole_in_rules():
    level = np.arange(4000).repeat(3)
    tree = fitted([f"k{each}" for each in level], level % 2)
    assert len(format_tree(tree)) < 300
    assert "... 1,990 more}" in format_tree(tree)
    assert tree_rules(tree)["conditions"].str.count("k").tolist() == [2000, 2000]


def test_text_to_a_depth():
    tree = fitted([1, 2, 3, 3], [0, 1, 2, 2])
    assert format_tree(tree, max_depth=1) == (
        "x <= 2.5000\n  0 (splits further)\nx > 2.5000\n  2\n"
    )
    with pytest.raises(ValueError, match="at least 0"):
        format_tree(tree, max_depth=-1)


def test_plot_takes_scikit_learns_arguments():
    tree = fitted([1, 2, 3, 4], list("aaab"))
    settings = {"impurity": True, "node_ids": True, "proportion": True, "precision": 2}
    ax = plot_tree(
        decision_tree=tree, class_names=True, label="root", rounded=True, fontsize=14, **settings
    )
    assert ax.texts[0].get_text() == "node #0\nx <= 3.50?\ngini 0.38\n100.0% of rows\na 75%\nb 25%"
    assert ax.texts[1].get_text() == "#1\n\N{RIGHTWARDS ARROW} a\n0.00\n75.0%\na 100%"
    assert ax.texts[0].get_fontsize() == 14
    assert plot_tree(tree, filled=False).patches[0].get_facecolor() == (1, 1, 1, 1)
    red, green, _, _ = plot_tree(tree, fill_colors=["red", "blue"]).patches[0].get_facecolor()
    assert red == 1 > green


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_plot_says_when_shares_are_weighted(class_weight):
    ax = plot_tree(fitted([1, 2, 3], list("aab"), class_weight=class_weight))
    assert any("weighted" in text.get_text() for text in ax.texts) == bool(class_weight)
