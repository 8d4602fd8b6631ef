"""Several labels and grades, through every command."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw
from sklearn import metrics as reference
from torch.nn import functional

import plantlit
from plantlit import PlantlitError
from plantlit.files import write_csv
from plantlit.testing import parametrize_data_checks, parametrize_method_checks
from plantlit_plugins.methods.finetune.module import Finetune
from tests.support import TINY, cli, metrics, process, rows, scene, small, write

GRADES = ("none", "low", "high")
STRESSES = ["--data.label_column", "[miner, rust]"]
SEVERITY = ["--data.grade_column", "severity", "--data.grades", "[none, low, high]"]
TASKS = {
    "several": STRESSES,
    "grade": ["--data.label_column", "severity", "--data.task", "ordinal", *SEVERITY[2:]],
    "label and grade": ["--data.label_column", "rust", *SEVERITY],
    "several and grade": STRESSES + SEVERITY,
}


def stressed(folder, count=96, seed=0):
    """Miners are blue bars and rust is red spots. The worse the grade, the darker the leaf."""
    table = []
    for number in range(count):
        miner, rust, grade = number % 2, number // 2 % 2, number // 4 % 3
        picture = scene([seed, number], tint=np.array([0.5, 1, 0.5]) * (1.1 - 0.4 * grade))
        draw = ImageDraw.Draw(picture)
        for x, y, u, v in np.random.default_rng([seed, number]).integers(0, 70, (6, 4)):
            draw.rectangle([x, y, x + 24, y + 4], fill="blue" if miner else None, width=0)
            draw.ellipse([u, v, u + 10, v + 10], fill="red" if rust else None, width=0)
        write(picture, folder / f"{number}.jpg", quality=92)
        table.append((f"{number}.jpg", miner, rust, GRADES[grade]))
    write_csv(folder / "labels.csv", ("path", "miner", "rust", "severity"), table)
    return named(folder)


def named(folder):
    return ["--data.root", folder, "--data.labels", folder / "labels.csv"]


@pytest.fixture(scope="module")
def leaves(once):
    return named(once("stressed", stressed))


@pytest.fixture(scope="module")
def fitted(leaves, once):
    def fit(task, method="probe"):
        arguments = [*leaves, *TASKS[task], *small(method), *["--folds", 2] * (method == "probe")]
        return once(f"{task} {method}", lambda out: cli("fit", *arguments, "--out", out))

    return fit


@pytest.mark.parametrize(("task", "method"), [*((task, "probe") for task in TASKS), ("several and grade", "finetune")])
def test_a_fit_learns_and_its_model_answers_as_its_report_says(task, method, fitted, leaves):
    found, answers = metrics(run := fitted(task, method)), rows(fitted(task, method) / "predictions.csv")
    assert found["test"]["accuracy"] == pytest.approx(np.mean([row["label"] == row["true_label"] for row in answers]))
    assert min(found["test"]["accuracy"], found.get("cv", found["test"])["accuracy"]) > 0.8
    assert found["heads"]["xgboost"]["test"]["accuracy"] > 0.6
    if "and" in task:
        true, said = ([GRADES.index(row[key]) for row in answers] for key in ("true_grade", "grade"))
        kappa = reference.cohen_kappa_score(true, said, weights="quadratic")
        assert found["test"]["grade"]["quadratic_kappa"] == pytest.approx(kappa)
        assert kappa > 0.7
    if "several" in task:
        assert {row["label"] for row in answers} == {"", "miner", "rust", "miner|rust"}
    cli("predict", run / "model", *(leaves[1] / row["path"] for row in answers), "--out", "again.csv")
    for row, again in zip(answers, rows("again.csv"), strict=True):
        assert [again.get(key) for key in ("label", "grade")] == [row.get(key) for key in ("label", "grade")]
    assert plantlit.test(run, out="test").scores["accuracy"] == found["test"]["accuracy"]


@pytest.mark.parametrize("task", ["grade", "label and grade", "several and grade"])
def test_an_export_gives_the_answers_too(task, fitted, leaves):
    cli("export", fitted(task), "--out", "model.onnx")
    files, session = [leaves[1] / f"{number}.jpg" for number in range(12)], onnxruntime.InferenceSession("model.onnx")
    pixels = np.stack([plantlit.Geometry(64).read(file) for file in files])
    outputs = {
        one.name: got for one, got in zip(session.get_outputs(), session.run(None, {"pixels": pixels}), strict=True)
    }
    expected = plantlit.load(fitted(task)).predict(files)
    assert json.loads(session.get_modelmeta().custom_metadata_map["grades"]) == list(GRADES)
    assert [GRADES[at] for at in outputs["grade"]] == [one.grade or one.label for one in expected]
    assert outputs["expected_grade"] == pytest.approx([one.expected_grade for one in expected], abs=0.05)
    if "several" in task:
        assert outputs["labels"].tolist() == [["miner" in one.label, "rust" in one.label] for one in expected]


def test_a_summary_gives_each_labels_share_and_the_severity(fitted, leaves):
    cli("predict", fitted("several and grade"), leaves[1], "--out", "a.csv", "--summary", "summary.csv")
    counted = [row for row in rows("a.csv") if row["status"] != "unfamiliar"]
    shares = {(row["kind"], row["name"]): float(row["share"]) for row in rows("summary.csv")}
    mean = np.mean([GRADES.index(row["grade"]) for row in counted])
    assert shares["class", "rust"] == pytest.approx(np.mean(["rust" in row["label"] for row in counted]), abs=0.05)
    assert shares["grade", "low"] == pytest.approx(1 / 3, abs=0.1)
    assert [shares["severity", "mean_grade"], shares["severity", "severity_index"]] == pytest.approx(
        [mean, mean / 2], abs=0.05
    )


def test_other_photos_are_read_for_the_models_task(fitted, tmp_path):
    run, other = fitted("several and grade"), stressed(tmp_path / "other", 24, seed=1)
    cli("test", run, *other, *SEVERITY[:2], "--out", "graded")
    cli("test", run, *other, "--out", "ungraded")
    graded, ungraded = (metrics(Path(name))["test"] for name in ("graded", "ungraded"))
    assert graded["exact_match"] == ungraded["exact_match"] > 0.8
    assert graded["grade"]["within_one"] == 1
    assert "grade" not in ungraded
    with pytest.raises(PlantlitError, match="task is multilabel with a grade"):
        cli("test", run, *other, "--data.task", "single_label")


def test_each_label_and_the_grade_have_their_own_evidence(fitted, leaves):
    pictures = set()
    for number, asked in enumerate([[], ["--label", "miner"], ["--label", "rust"], ["--grade", "true"]]):
        cli("explain", fitted("several and grade"), leaves[1] / "7.jpg", leaves[1] / "0.jpg", *asked, "--out", number)
        pictures.add(Image.open(f"{number}/7.jpg").tobytes())
    assert len(pictures) == 4
    assert [(row["label"], row["grade"]) for row in rows("0/index.csv")] == [("miner|rust", "low"), ("", "none")]


def test_compare_shows_the_tasks_own_scores(fitted, capsys):
    runs = [fitted("several and grade", method) for method in ("probe", "finetune")]
    capsys.readouterr()
    cli("compare", *runs, "--format", "csv")
    Path("table.csv").write_text(capsys.readouterr().out)
    for row in rows("table.csv"):
        scores = metrics(Path(row["run"]))["test"]
        assert float(row["f1_per_photo"]) == round(scores["f1_per_photo"], 4)
        assert float(row["grade_quadratic_kappa"]) == round(scores["grade"]["quadratic_kappa"], 4)


def test_an_audit_finds_a_missing_label_and_a_wrong_grade(leaves):
    text = leaves[3].read_text().replace("\n3.jpg,1,1", "\n3.jpg,1,0").replace("\n0.jpg,0,0,none", "\n0.jpg,0,0,high")
    Path("wrong.csv").write_text(text)
    cli("audit", *leaves[:3], "wrong.csv", *STRESSES, *SEVERITY, "--data.likeness_backbone", TINY, "--out", "audit")
    found = {(row["path"], row["label"], row["other"]) for row in rows("audit/findings.csv")[:4]}
    assert found >= {("3.jpg", "miner", "miner|rust"), ("0.jpg", "grade high", "grade none")}


def test_grades_come_from_folders_in_the_order_of_their_numbers(leaves):
    for row in rows(leaves[3]):
        write(
            Image.open(leaves[1] / row["path"]), Path("p", ["1", "2", "10"][GRADES.index(row["severity"])], row["path"])
        )
    result = plantlit.fit("p", task="ordinal", backbone=TINY, image_size=64, likeness_backbone=None, xgboost=False)
    assert result.metrics["classes"] == ["1", "2", "10"]
    assert "Quadratic kappa" in str(result)
    assert 8 < plantlit.load(result).predict("p/10").to_dataframe()["expected_grade"].mean() <= 10


def test_a_stopped_fit_goes_on_as_if_left_alone(fitted, leaves):
    crash = json.dumps([{"class_path": "tests.support.Crash"}])
    with pytest.raises(ZeroDivisionError):
        cli("fit", *leaves, *STRESSES, *SEVERITY, *small("finetune"), "--trainer.callbacks", crash, "--out", "run")
    cli("fit", "--resume", "run", "--trust_config", "true")
    assert rows("run/predictions.csv") == rows(fitted("several and grade", "finetune") / "predictions.csv")
    assert Finetune.load_from_checkpoint("run/checkpoints/best.ckpt").task.grade.classes == GRADES


@pytest.mark.parametrize("arguments", [["fit", "--data.grades"], ["label", "p", "--out", "t.csv", "--classes"]])
def test_names_that_yaml_takes_for_truth_values_get_advice(arguments):
    with pytest.raises(PlantlitError, match="put each name in quotes"):
        cli(*arguments, "[no, mild]")


def test_a_search_works(leaves):
    cli("tune", *leaves, *TASKS["grade"], *small("finetune"), "--trainer.max_epochs", 1, "--trials", 2, "--out", "run")
    assert [row["state"] for row in rows("run/trials.csv")] == ["complete"] * 2


@pytest.mark.slow
def test_several_ranks_score_each_photo_once(leaves):
    ranks = ["--trainer.accelerator", "cpu", "--trainer.devices", 2]
    process("fit", *leaves, *STRESSES, *SEVERITY, *small("finetune"), *ranks, "--data.val_share", 0.22, "--out", "run")
    found = metrics(Path("run"))
    best, val = max(epoch["val_accuracy"] for epoch in found["history"]), found["val"]
    assert 2 * best * val["n"] == pytest.approx(round(2 * best * val["n"]), abs=1e-3)
    assert found["test"]["accuracy"] > 0.8


@pytest.mark.parametrize("method", ["cnn_xgboost", "small_cnn", "adaptive_fusion"])
def test_the_published_methods_learn_through_the_shared_loss(method, leaves):
    brief = ["--trainer.max_epochs", 3, "--xgboost", "false"]
    cli("fit", *leaves, *STRESSES, *SEVERITY, *small(method), *brief, "--out", "run")
    losses = [epoch["train_loss"] for epoch in metrics(Path("run"))["history"]]
    assert losses[-1] < losses[0]


class OwnLoss(plantlit.Method):
    def build_network(self, classes, size):
        return plantlit.LinearNetwork(classes, TINY, size)

    def loss(self, inputs, labels):
        return functional.cross_entropy(logits := self(inputs), labels), logits


@pytest.mark.parametrize("model", ["xeffda", OwnLoss])
def test_a_method_that_reads_its_targets_as_classes_refuses_at_the_start(model, leaves):
    with pytest.raises(PlantlitError, match="learns one label for each photo"):
        plantlit.fit(leaves[1], labels=leaves[3], label_column="severity", grades=GRADES, model=model, out="run")
    assert not Path("run").exists()


class GradedCrop(plantlit.DataModule):
    crop = plantlit.Crop({"rust": (), "miner": ()}, task="multilabel", grades=GRADES)


@parametrize_data_checks(GradedCrop)
def test_the_checks_of_a_crop(check, tmp_path):
    check(tmp_path)


@parametrize_data_checks(plantlit.DataModule, grades=list(GRADES))
def test_the_checks_of_a_crop_of_grades(check, tmp_path):
    check(tmp_path)


@parametrize_method_checks(Finetune, backbone=TINY, data={"task": "multilabel", "grades": list(GRADES)})
def test_the_checks_of_a_method(check, tmp_path):
    check(tmp_path)
