import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import plantlit
from plantlit import PlantlitError
from plantlit.inference.export import Samples, export
from plantlit.inference.saved import load_model
from tests.support import METHODS, REPOSITORY, cli, rows, small


@pytest.mark.parametrize("method", METHODS)
def test_onnx_gives_the_runs_labels_from_the_files(method, run_of, export_of, photos):
    run, file = run_of(method), export_of(method)
    session, expected = onnxruntime.InferenceSession(file), rows(run / "predictions.csv")
    metadata = {
        key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items() if "." not in key
    }
    geometry = load_model(run).card.features.geometry
    shares, statuses = session.run(
        None, {"pixels": np.stack([geometry.read(photos / row["path"]) for row in expected])}
    )
    assert [metadata["classes"][best] for best in shares.argmax(1)] == [row["label"] for row in expected]
    assert shares.max(1) == pytest.approx([float(row["confidence"]) for row in expected], abs=0.06)
    assert (
        sum(metadata["statuses"][status] != row["status"] for status, row in zip(statuses, expected, strict=True)) <= 1
    )
    assert metadata["size"] == 64
    assert str(REPOSITORY).encode() not in file.read_bytes()


def test_a_step_that_cannot_go_in_the_graph_is_refused(run_of):
    with pytest.raises(PlantlitError, match="--caller_isolates_leaf"):
        cli("export", run_of("xeffda"), "--out", "model.onnx")


def test_a_model_parted_from_its_photos_is_still_checked(run_of, capsys):
    cli("export", shutil.copytree(run_of("small_cnn") / "model", "alone"), "--out", "model.onnx")
    assert "Checked on 50 drawn leaves" in capsys.readouterr().out


def test_it_is_checked_on_those_of_the_runs_photos_that_are_unchanged(photos, capsys):
    own = Path(shutil.copytree(photos, "photos"))
    cli("fit", "--data.root", own, *small("cnn_xgboost"), "--xgboost", "false", "--out", "run")
    first, second, *others = (own / row["path"] for row in rows("run/split.csv") if row["split"] == "test")
    for file in set(own.rglob("*.jpg")) - {first, second, *others}:
        file.unlink()
    shutil.copy(second, first)
    cli("export", "run", "--out", "model.onnx")
    assert f"Checked on {1 + len(others)} photos: {1 + len(others)} have" in capsys.readouterr().out


def test_the_graph_rounds_an_embedding_as_predict_does(run_of, photos, tmp_path):
    model = load_model(run_of("xeffda"))
    pixels = [model.card.features.geometry.read(file) for file in sorted(photos.rglob("*-0.jpg"))[:9]]
    model.network.bodies[0].register_forward_hook(lambda _, __, out: out + 4096)  # Where half precision steps by 4.
    model.network.centre += 4096
    assert export(model, tmp_path / "model.onnx", Samples(pixels), True).largest_difference < 0.02


def test_an_export_that_disagrees_is_not_written(run_of, photos, tmp_path):
    model = load_model(run_of("small_cnn"))
    model.network.output.register_forward_hook(lambda _, __, out: -out if torch.compiler.is_exporting() else out)
    with pytest.raises(PlantlitError, match="disagrees with the run"):
        export(
            model, tmp_path / "model.onnx", Samples([model.card.features.geometry.read(photos / "rust" / "2-0.jpg")])
        )
    assert not list(tmp_path.iterdir())


def test_the_default_model_is_exported_in_int8_and_no_photo_depends_on_its_batch(default_run, photos, tmp_path):
    cli("export", default_run, "--out", "model.onnx")
    session, predictor = onnxruntime.InferenceSession("model.onnx"), plantlit.load(default_run, "cpu")
    files = sorted(photos.rglob("*-1.jpg"))
    pixels = np.stack([predictor.model.card.features.geometry.read(file) for file in files])
    together, alone = (session.run(None, {"pixels": batch})[0] for batch in (pixels, pixels[:1]))
    assert alone == pytest.approx(together[:1], abs=1e-5)
    assert together.max(1) == pytest.approx([found.confidence for found in predictor.predict(files)], abs=2e-3)
    references = predictor.model.kernel.references
    stored = [one.data_type for one in onnx.load("model.onnx").graph.initializer if tuple(one.dims) == references.shape]
    assert stored == [onnx.TensorProto.INT8]
    assert (tmp_path / "model.onnx").stat().st_size < 35e6
