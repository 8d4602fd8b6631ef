import csv
import io
import json
import shutil
import statistics
from pathlib import Path

import pytest

from plantlit import PlantlitError
from plantlit.files import write_csv
from tests.support import cli, metrics, rows, small


@pytest.fixture
def variant(run_of, tmp_path):
    """A copy of a flawless run, with another validation score and its first test photos wrong or missing."""

    def make(name, val, wrong=0, missing=0):
        folder = shutil.copytree(run_of("probe"), tmp_path / name)
        scores, table = metrics(folder), rows(folder / "predictions.csv")[missing:]
        scores["val"]["accuracy"], scores["test"]["accuracy"] = val, 1 - wrong / 9
        (folder / "metrics.json").write_text(json.dumps(scores))
        for row in table[:wrong]:
            row["label"] = "other"
        write_csv(folder / "predictions.csv", list(table[0]), (row.values() for row in table))
        return name

    return make


def test_runs_are_ranked_by_validation_and_tested_in_pairs(variant, tmp_path, capsys):
    runs = variant("good-test", 0.8), variant("good-val", 0.9, wrong=6), variant("other-photos", 0.7, missing=1)
    capsys.readouterr()
    cli("compare", *runs, "--format", "csv", "--plot", "curves.svg")
    said = capsys.readouterr()
    table = [(row["run"], row["p_value"]) for row in csv.DictReader(io.StringIO(said.out))]
    assert table == [("good-val", ""), ("good-test", str(round(2 / 2**6, 4))), ("other-photos", "")]
    assert "other-photos and good-val have different test photos" in said.err
    assert "good-test validation" in (tmp_path / "curves.svg").read_text(encoding="utf-8")


def test_photos_of_one_group_are_one_piece_of_evidence(variant, capsys):
    runs = variant("first", 0.9, wrong=6), variant("second", 0.8)
    table = [row | {"group": row["label"]} for row in rows("second/split.csv")]
    write_csv(Path("second/split.csv"), list(table[0]), (row.values() for row in table))
    capsys.readouterr()
    cli("compare", *runs, "--format", "csv")
    assert [row["p_value"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))] == ["", str(2 / 2**2)]


@pytest.mark.parametrize(("form", "cell"), [("markdown", r"| a\|\<b\> "), ("text", "\na|<b> ")])
def test_a_runs_name_stays_text(variant, capsys, form, cell):
    cli("compare", variant("a|<b>", 1), "--format", form)
    assert cell in capsys.readouterr().out


def test_a_folder_that_is_no_run_is_refused(photos):
    with pytest.raises(PlantlitError, match="isn't a finished run"):
        cli("compare", photos)


def test_seeds_share_a_split_and_get_a_mean_and_a_spread(photos, capsys):
    brief = [*small("small_cnn"), "--model.steps_per_epoch", 3, "--trainer.max_epochs", 1, "--xgboost", "false"]
    cli("fit", "--data.root", photos, *brief, "--seeds", 2, "--out", "a_b")
    first, second = runs = sorted(Path("a_b").iterdir())
    assert rows(first / "split.csv") == rows(second / "split.csv")
    assert rows(first / "predictions.csv") != rows(second / "predictions.csv")
    capsys.readouterr()
    cli("compare", "a_b", "--format", "latex")
    out, err = capsys.readouterr()
    scores = [metrics(run)["test"]["macro_f1"] for run in runs]
    assert f"{statistics.mean(scores):.4f} ± {statistics.stdev(scores):.4f}" in out
    assert all(part in out for part in (r"\toprule", r"a\_b/seed-1", r"seed\_everything=1"))
    assert "dropout" not in out
    assert "against a_b/seed-" in err
