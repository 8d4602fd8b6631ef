"""The docs' code runs as it is printed."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import plantlit
from plantlit.files import write_csv
from plantlit.settings.job import Settings
from plantlit.testing import DATA_CHECKS, METHOD_CHECKS, parametrize_data_checks
from tests.support import METHODS, REPOSITORY, SMALL, TINY, cli, marked, metrics, process, rows, scenes, small, write


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), re.S)


def run(code):
    Path("example.py").write_text(code)
    return runpy.run_path("example.py")


def test_the_reference_names_the_whole_public_api():
    page = (REPOSITORY / "docs" / "api.md").read_text(encoding="utf-8")
    names = [*plantlit.__all__, *(check.__name__ for check in (*DATA_CHECKS, *METHOD_CHECKS))]
    assert [name for name in names if f"`{name}" not in page] == []
    assert all(getattr(plantlit, name) for name in plantlit.__all__)


def test_links_between_pages_lead_somewhere():
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                    page,
                    anchor,
                )


def test_the_commands_for_several_labels_and_grades():
    table = [(f"{n}.jpg", n % 2, n // 2 % 2, n % 3) for n in range(24)]
    for number, (file, *_) in enumerate(table):
        write(marked(number, [number]), Path("PHOTOS", file))
    write_csv(Path("T.csv"), blocks("tasks.md", "csv")[0].split()[0].split(","), table)
    for line in blocks("tasks.md", "sh")[0].splitlines():
        cli(*shlex.split(line)[1:], *[*small(), "--xgboost", "false"] * (" fit " in line))
    assert list(rows("labels.csv")[0])[4:8] == ["grade", "expected_grade", "p_miner", "p_rust"]


@pytest.mark.filterwarnings("ignore")
def test_the_python_examples(tmp_path, capsys):
    scenes(tmp_path / "PHOTOS", count=5)
    scenes(tmp_path / "OTHER_PHOTOS", count=2, seed=1)
    fit, predict, train = blocks("api.md")
    assert run(fit)["result"].scores["accuracy"] == 1
    for model in ("RUN", "my-model"):
        if model != "RUN":
            run(train)
        capsys.readouterr()
        assert len(run(predict.replace("RUN", model))["frame"]) == 15
        said = [line.split() for line in capsys.readouterr().out.splitlines()]
        assert [label for _, label, _ in said] == [Path(path).parent.name for path, _, _ in said]


def commands():
    """Those of the tutorials, the devices and the papers have tests of their own."""
    pages = ["../README.md", *(f"{name}.md" for name in ("photos", "splits", "runs", "predicting", "export", "tuning"))]
    found = (block for page in pages for block in blocks(page, "sh") if "plantlit label" not in block)
    lines = (line for block in found for line in block.splitlines())
    return [line.partition("#")[0].strip() for line in lines if line.startswith("plantlit ")]


@pytest.mark.parametrize("line", commands())
def test_the_commands(line, photos, run_of, tmp_path):
    table = [(file, file.parent.name, ("north", "south", "east")[n % 3]) for n, file in enumerate(photos.glob("*/*"))]
    write_csv(tmp_path / "TABLE", ("path", "label", "field"), table)
    command, *words = shlex.split(line)[1:]
    others, run = scenes(tmp_path / "others", count=2, seed=1), shutil.copytree(run_of("probe"), "finished")
    meant = {"PHOTOS": photos, "NEW_PHOTOS": others, "OTHER_PHOTOS": others, "PHOTO_OR_FOLDER...": others}
    meant |= dict.fromkeys(("RUN", "RUN1", "RUN2", "runs/first"), run)
    words = [word if before == "--out" else meant.get(word, word) for before, word in pairwise(["", *words])]
    words = [REPOSITORY / word if str(word).startswith("configs/") else word for word in words]
    if "ordinal" in words:
        words += ["--data.grades", "[healthy, blight, rust]"]
    if "app" in words:
        if not (runtime := REPOSITORY / "node_modules" / "onnxruntime-web").is_dir():
            pytest.skip("needs `npm install`")
        words += ["--runtime", runtime]
    if command == "audit":
        words += ["--data.likeness_backbone", TINY]
    elif command in ("fit", "tune") and "--resume" not in words:
        method = next((name for name in ("finetune", "xeffda") if name in line), "probe")
        words += [*SMALL, *METHODS[method], "--trainer.max_epochs=1", *["--trials=1"] * (command == "tune")]
    before = set(tmp_path.rglob("*"))
    cli(command, *words)
    assert bool(set(tmp_path.rglob("*")) - before) != ("--resume" in words)


@pytest.mark.parametrize("page", ["../README.md", "another-farm.md", "labelling.md", "surveys.md"])
def test_the_commands_of_the_loop(page, run_of):
    """Suggestions, filled in with the truth, stand for the page."""
    new, checked = scenes(Path("new"), count=10, seed=1), scenes(Path("checked"), count=2, seed=2)
    meant = dict.fromkeys(("PHOTOS", "NEW", "NEW_PHOTOS", "FIELD"), new) | {"CHECKED": checked}
    meant |= dict.fromkeys(("RUN", "runs/first"), run_of("probe"))
    (block,) = (block for block in blocks(page, "sh") if "plantlit label" in block)
    for command, *words in (shlex.split(line, comments=True)[1:] for line in block.splitlines()):
        more = {"label": ["--suggest", 15, "--backbone", TINY], "fit": small() * ("--from" not in words)}
        cli(command, *(meant.get(word, word) for word in words), *more.get(command, ()))
        if command == "label":
            table = Path(words[words.index("--out") + 1])
            filled = [(row["path"], row["path"].partition("/")[0], row["chosen_by"]) for row in rows(table)]
            write_csv(table, ("path", "label", "chosen_by"), filled)
    assert [*Path().glob("**/report.html"), *Path().glob("survey.html")]


def test_the_config_example_gives_its_settings():
    Path("a.yaml").write_text(*blocks("runs.md", "yaml"))
    parser = Settings.of("fit")
    job = parser.job(parser.parsed(["--config", "a.yaml"]), {})
    assert (job.name, job.method.backbone, len(job.trainer["callbacks"])) == (
        "sugarcane-finetune",
        "resnet50.a1_in1k",
        2,
    )


@pytest.mark.parametrize("method", ["probe", "small_cnn"])
def test_the_onnx_example_gives_what_predict_gives_from_any_file(method, run_of, export_of, tmp_path):
    shutil.copy(export_of(method), "model.onnx")
    picture, predictor = marked(0, [3], (1500, 1100)), plantlit.load(run_of(method))
    cut_out = picture.convert("RGBA")
    cut_out.paste((255, 0, 0, 0), (0, 0, 700, 1100))
    deep = Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257)
    forms = [(picture, "JPEG", turn) for turn in range(1, 9)] + [
        (deep, "PNG", 6),
        (cut_out, "PNG", 1),
        (picture, "TIFF", 8),
    ]
    for form, kind, orientation in forms:
        exif = Image.Exif()
        exif[0x0112] = orientation
        file = write(form, tmp_path / "leaf.jpg", format=kind, exif=exif)
        found, (expected,) = run(*blocks("export.md")), predictor.predict(file)
        assert (found["pixels"] == predictor.model.card.features.geometry.read(file)).all()
        assert found["probabilities"][0] == pytest.approx(list(expected.probabilities.values()), abs=0.02)


def test_the_crop_tutorial_and_its_model_outlives_the_plugin(install, tmp_path):
    record = install("plantlit-cassava", *blocks("new-crop.md"), datamodules=("cassava", "CassavaPhotos"))
    for file in list(scenes(tmp_path / "set", ["healthy", "CMD", "cbb"]).rglob("*.jpg")):
        file.rename(file.with_stem(f"plot{int(file.stem[2:]) % 5}_{file.stem}"))
    cli("fit", "--data", "cassava", "--data.root", "set", *small(), "--out", "run")
    assert metrics(tmp_path / "run")["test"]["causes"]["per_class"].keys() == {"none", "viral", "bacterial"}
    assert len({(row["group"], row["split"]) for row in rows("run/split.csv")}) == 5
    shutil.rmtree(record.parent)
    del sys.modules["plantlit_cassava"]
    cli("predict", "run", "set/CMD", "--summary", "summary.csv")
    assert [row["share"] for row in rows("summary.csv") if row["name"] == "mosaic incidence"] == ["1.0"]


def test_the_tutorials_crop_passes_the_checks_on_drawn_leaves(install, tmp_path):
    install("plantlit-manioc", *blocks("new-crop.md"))
    for (check,), *_ in parametrize_data_checks(import_module("plantlit_manioc").CassavaPhotos).args[1]:
        check(tmp_path)


@pytest.mark.slow
def test_the_method_tutorial(install, tmp_path):
    method, test = blocks("new-method.md")
    install("plantlit-mlp", method, methods=("mlp", "Mlp"))
    scenes(tmp_path / "PHOTOS", count=8)
    tune, explain, export = (shlex.split(line)[1:] for line in blocks("new-method.md", "sh")[0].splitlines())
    process(*tune, *SMALL, "--trainer.accelerator", "cpu")
    found = metrics(tmp_path / "runs" / "mlp")
    assert (found["test"]["accuracy"], len(found["heads"]), len(rows("runs/mlp/trials.csv"))) == (1, 3, 10)
    cli(*explain)
    cli(*export)
    assert len(rows("runs/mlp-explained/index.csv")) == 24
    assert Path("mlp.onnx").is_file()
    Path("test_mlp.py").write_text(test)
    assert (
        "6 passed"
        in subprocess.run([sys.executable, "-m", "pytest", "test_mlp.py"], capture_output=True, text=True).stdout
    )
