"""The real CLI on two CPU processes."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support import METHODS, cli, command, living, metrics, process, rows, small, wait_for

pytestmark = pytest.mark.slow
TWO = ["--trainer.accelerator", "cpu", "--trainer.devices", 2]
# Stands in for `python -m plantlit`, and notes each photo that its rank decodes or embeds.
COUNTING = """
import os
from plantlit import Geometry
from plantlit.cli.main import main
from plantlit.features import engine

def counted(name, function, count):
    def wrapper(*arguments):
        with open(f"{name}-{os.environ.get('LOCAL_RANK', 0)}", "a") as file:
            file.write("x" * count(*arguments))
        return function(*arguments)
    return wrapper

Geometry.read = counted("decoded", Geometry.read, lambda *_: 1)
engine.as_batch = counted("embedded", engine.as_batch, len)
main()
"""
SPAWNING = """
import multiprocessing
from plantlit.cli.main import main

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    main()
"""


def script(source, *arguments):
    Path("script.py").write_text(source)
    subprocess.run([sys.executable, "script.py", *map(str, arguments)], check=True, timeout=400)


def assert_whole(run):
    found, trees = metrics(run), json.loads((run / "model" / "xgboost.json").read_bytes())
    assert (found["val"]["n"], found["test"]["n"], trees["learner"]["attributes"]["photos"]) == (9, 9, "27")
    assert found["test"]["accuracy"] > 0.85
    # A score over nine photos, with none counted twice, is a number of ninths.
    assert all(
        9 * epoch["val_accuracy"] == pytest.approx(round(9 * epoch["val_accuracy"])) for epoch in found["history"]
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_on_two_ranks(method, photos, run_of, tmp_path):
    folds = ["--folds", 2] if method in ("probe", "small_cnn") else []
    done = process("fit", "--data.root", photos, *small(method), "--data.batch_size", 4, *TWO, *folds)
    (run,) = (tmp_path / "runs").iterdir()
    assert done.stdout.count("Test accuracy") == 1
    assert_whole(run)
    assert (run / "split.csv").read_bytes() == (run_of(method) / "split.csv").read_bytes()
    assert not folds or metrics(run)["cv"]["n"] == 36


@pytest.mark.usefixtures("empty_cache")
def test_each_photo_is_decoded_and_embedded_once_and_both_ranks_take_part(photos):
    script(COUNTING, "fit", "--data.root", photos, *TWO)
    for work in ("decoded", "embedded"):
        assert [len(Path(f"{work}-{rank}").read_text()) for rank in range(2)] == [23, 22]


@pytest.mark.usefixtures("empty_cache")
def test_one_rank_and_two_test_and_predict_alike_even_with_one_photo(photos, run_of, tmp_path):
    run = run_of("finetune")
    process("test", run, *TWO, "--out", "two")
    assert metrics(tmp_path / "two")["test"]["confusion"] == metrics(run)["test"]["confusion"]
    for index, target in enumerate((photos, photos / "rust" / "2-0.jpg")):
        process("predict", run, target, *TWO, "--out", f"two{index}.csv")
        cli("predict", run, target, "--out", f"one{index}.csv")
        one, two = ([(row["path"], row["label"]) for row in rows(f"{name}{index}.csv")] for name in ("one", "two"))
        assert one == two


def test_a_search_that_trains_on_pixels_runs_on_two_ranks(photos, tmp_path):
    process("tune", "--data.root", photos, *small("small_cnn"), *TWO, "--trials", 2, "--out", "run")
    assert [row["state"] for row in rows("run/trials.csv")] == ["complete"] * 2
    assert_whole(tmp_path / "run")


def test_two_torchrun_nodes_on_loopback(photos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master_addr=127.0.0.1",
        f"--master_port={port}",
    ]
    fit = command("fit", "--data.root", photos, *small("small_cnn"), "--out", "run")[1:]
    fit += ["--trainer.accelerator=cpu", "--trainer.devices=1", "--trainer.num_nodes=2"]
    nodes = [
        subprocess.Popen(
            [*launcher, f"--node_rank={node}", *fit],
            env=os.environ | {"PLANTLIT_CACHE": f"cache{node}", "OMP_NUM_THREADS": "1"},
        )
        for node in range(2)
    ]
    assert [node.wait(400) for node in nodes] == [0, 0]
    assert_whole(tmp_path / "run")


def test_spawned_loader_workers_train_the_same_model(photos, run_of, tmp_path):
    script(SPAWNING, "fit", "--data.root", photos, *small("small_cnn"), "--data.num_workers", 1, "--out", "run")
    assert metrics(tmp_path / "run")["history"] == metrics(run_of("small_cnn"))["history"]


@pytest.mark.parametrize("victim", ["first", "second"])
def test_a_dead_rank_ends_the_run_with_no_stray_process(victim, photos, tmp_path):
    arguments = ["fit", "--data.root", photos, *small("small_cnn"), "--trainer.max_epochs", 24, *TWO, "--out", "run"]
    started = subprocess.Popen(command(*arguments), start_new_session=True)
    wait_for((tmp_path / "run" / "checkpoints" / "last.ckpt").exists)
    (second,) = set(living(started.pid)) - {started.pid}
    os.kill(started.pid if victim == "first" else second, signal.SIGKILL)
    assert started.wait(120) != 0
    wait_for(lambda: not living(started.pid))
    assert not (tmp_path / "run" / "model").exists()
    if victim == "second":
        process("fit", "--resume", "run")
        assert_whole(tmp_path / "run")


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_on_two_gpus(method, photos, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    process(
        "fit", "--data.root", photos, *small(method), "--data.batch_size", 4, "--trainer.devices", 2, "--out", "run"
    )
    assert_whole(tmp_path / "run")
