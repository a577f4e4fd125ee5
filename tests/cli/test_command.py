import errno
import io
import json
import re
import subprocess
import sys
from html import escape

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from arraywood import DecisionTreeClassifier
from arraywood.cli import main
from arraywood.cli._comparison import split_table
from arraywood.cli._table import Table
from tests.helpers import DATA

PENGUINS = ["compare", str(DATA / "penguins.csv"), "--target", "species"]


def test_iris_from_a_fresh_process(tmp_path):
    command = [sys.executable, "-m", "arraywood", "compare"]
    printed = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    titles = [section.splitlines()[0] for section in printed.split("\n\n")]
    assert titles[1:5] == [
        "Decision tree by depth",
        "The depth-2 tree",
        "Models",
        "Forest importances",
    ]
    assert "Rows: 150 (105 train, 45 test; seed 0)" in printed
    assert re.search(r"unlimited +1\.000( +[01]\.\d{3}){2} +\d", printed)
    assert "\n  petal length (cm) <= 2." in printed


def test_json_depends_on_the_data_and_seed_alone(tmp_path, capsys):
    copy = tmp_path / "other.tsv"
    copy.write_text("Title\n\n" + (DATA / "penguins.csv").read_text().replace(",", "\t"))
    outputs = []
    for arguments in (
        PENGUINS,
        ["compare", str(copy), "--target", "Species"],
        [*PENGUINS, "--seed", "1"],
    ):
        assert main([*arguments, "--json"]) == 0
        outputs.append(capsys.readouterr())
    assert outputs[0].out == outputs[1].out != outputs[2].out
    assert "Skipped 1 row(s) above the header" in outputs[1].err
    result = json.loads(outputs[0].out)
    assert (result["table"]["missing_cells"], len(result["depths"]), len(result["models"])) == (
        19,
        6,
        8,
    )
    for model in result["depths"] + result["models"]:
        assert model["differing"] == sum(model["causes"].values()) == len(model["differences"])


def test_an_unexplained_difference_exits_with_1(monkeypatch, capsys):
    predict = DecisionTreeClassifier.predict
    monkeypatch.setattr(DecisionTreeClassifier, "predict", lambda self, X: predict(self, X)[::-1])
    assert main(["compare"]) == 1
    assert "UNEXPLAINED" in capsys.readouterr().out


def test_odd_names_stay_text_and_tables_stay_aligned(tmp_path, capsys):
    names = ["花びらの長さ", "<b>", "[red]", "$x$", "bell\x07 :cat:"]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 5)).round(2), columns=names)
    frame["y"] = np.where(frame.iloc[:, 0] + frame["$x$"] > 0, "<script>", "$あ$")
    frame.to_csv(tmp_path / "odd.csv", index=False)
    assert (
        main(
            [
                "compare",
                str(tmp_path / "odd.csv"),
                "--target",
                "y",
                "--report",
                str(tmp_path / "a.html"),
            ]
        )
        == 0
    )
    printed, page = capsys.readouterr().out, (tmp_path / "a.html").read_text(encoding="utf-8")
    importances = printed.split("\n\n")[4].splitlines()[1:]
    assert len({cell_len(line) for line in importances}) == 1
    assert "\x07" not in printed
    assert ":cat:" in printed
    for name in names[:4]:
        assert name in printed
        assert f">{escape(name)}</text>" in page
    assert page.count("<svg") == 6
    assert not re.search(r'<script|<b>|(src|href)="(?!#)', page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "absent.csv", "--target", "y"], "No such file"),
        (["compare", ".", "--target", "y"], "Cannot read"),
        ([*PENGUINS, "--drop", "beak"], "no column beak"),
        (["compare", "--report", "absent/a.html"], "existing folder"),
        (["compare", "--report", "notes.txt"], "would overwrite"),
    ],
)
def test_bad_input_exits_with_2(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_report_without_matplotlib(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["compare", "--report", str(tmp_path / "a.html")]) == 2
    assert "pip install matplotlib" in capsys.readouterr().err


def test_nothing_is_learned_from_test_rows():
    features = pd.DataFrame(
        {"x": [np.nan, *range(19)] * 2, "c": pd.Series(list("ab") * 20, dtype=object)}
    )
    labels = pd.Series([0, 0, 1, 1] * 10)
    split = split_table(Table(features, labels), 0)
    features.loc[split.X_test.index] = [1e6, "z"]
    pd.testing.assert_frame_equal(split_table(Table(features, labels), 0).X_train, split.X_train)


def test_a_table_from_standard_input():
    command = [sys.executable, "-m", "arraywood", "compare", "-", *PENGUINS[2:]]
    table = (DATA / "penguins.csv").read_bytes()
    printed = subprocess.run(command, input=table, capture_output=True, check=True).stdout.decode()
    assert "Rows: 344" in printed
    assert re.search(r"island in \{\w+", printed)
    assert "island=" not in printed
    assert re.search(r"forest, raw columns +1\.000", printed)


def test_a_continuous_target_compares_regressors(tmp_path, capsys):
    assert main([*PENGUINS[:3], "body_mass_g", "--json", "--report", str(tmp_path / "a.html")]) == 0
    result = json.loads(capsys.readouterr().out)
    forest = next(each for each in result["models"] if each["name"] == "forest, 100 trees")
    assert result["baseline"]["test_r2"] <= 0 < 0.7 < forest["test_r2"]
    assert forest["test_rmse"] == pytest.approx(forest["sklearn_test_rmse"], rel=0.05)
    assert "against the truth" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_scores_tell_models_apart_on_a_rare_class(tmp_path, capsys):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 3)).round(3), columns=list("abc"))
    frame["y"] = frame.a + rng.logistic(size=1500) > 4.3
    frame.to_csv(tmp_path / "rare.csv", index=False)
    assert main(["compare", str(tmp_path / "rare.csv"), "--target", "y", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    baseline, models = result["baseline"], {each["name"]: each for each in result["models"]}
    assert baseline["test_accuracy"] > 0.97
    assert baseline["test_auc"] == 0.5 < 0.65 < models["logistic"]["test_auc"]
    assert models["logistic"]["test_log_loss"] < baseline["test_log_loss"]
    assert models["forest, 100 trees"]["largest_gap"] > 0


def test_threads_that_switch_often_leave_standard_error_empty(tmp_path):
    script = (
        "import sys; from arraywood.cli import main; sys.setswitchinterval(1e-6); main(['compare'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("\u82b1,y\n" + "1,a\n2,b\n" * 9, encoding="utf-8")
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["compare", str(tmp_path / "t.csv"), "--target", "y"]) == 0
    assert "\u82b1 <= 1.5" in written.getvalue().decode()


@pytest.mark.parametrize("error", [BrokenPipeError(), OSError(errno.EINVAL, "Invalid argument")])
def test_a_closed_pipe_ends_in_silence(error, tmp_path, monkeypatch, capsys):
    class Closed(io.FileIO):
        def write(self, _):
            raise error

    with Closed(tmp_path / "out", "w") as closed:
        monkeypatch.setattr(sys, "stdout", closed)
        assert main(["compare", "--json"]) == 141
    assert not capsys.readouterr().err
