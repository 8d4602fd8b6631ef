"""Kills `fit` at seeded moments, from empty caches, and checks that each resumes to the run that was left alone."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import plantlit, show
from plantlit import draw_leaves

STAGES = ("report.html", "model", "checkpoints/last.ckpt", "split.csv", "config.yaml")
COMPARED = ("split.csv", "predictions.csv", "model/weights.safetensors", "model/xgboost.json", "report.html")


def started(scratch: Path, name: str) -> subprocess.Popen[bytes]:
    """Returns once the run has its folder. Killed before that, it has done nothing and leaves nothing."""
    settings = [
        "--model=finetune",
        "--trainer.max_epochs=4",
        f"--data.root={scratch / 'photos'}",
        "--data.image_size=96",
    ]
    settings += [f"--{key}=test_resnet.r160_in1k" for key in ("model.backbone", "data.likeness_backbone")]
    process = subprocess.Popen(
        [sys.executable, "-m", "plantlit", "fit", *settings, f"--out={scratch / name}"],
        env=os.environ | {"PLANTLIT_CACHE": str(scratch / f"{name}-cache")},
        stdout=sys.stderr,
    )
    while not (scratch / name / "config.yaml").exists() and process.poll() is None:
        time.sleep(0.01)
    return process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, chance, rows = parser.parse_args().kills, random.Random(0), []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would pass on that it ignores it.
    with tempfile.TemporaryDirectory() as name:
        draw_leaves((scratch := Path(name)) / "photos", ["healthy", "spot", "rust"], 40)
        alone = started(scratch, "alone")
        if alone.wait():
            sys.exit("The run that was left alone failed.")
        length = (scratch / "alone/report.html").stat().st_mtime - (scratch / "alone/config.yaml").stat().st_mtime
        for number in range(kills):
            run, moment = scratch / str(number), length * (number + chance.random()) / kills
            process, how = started(scratch, run.name), chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            time.sleep(moment)
            reached = next(stage for stage in STAGES if (run / stage).exists())
            process.send_signal(how)
            status = process.wait()
            plantlit("fit", "--resume", run, env={"PLANTLIT_CACHE": str(scratch / f"{number}-cache")})
            same = all((run / file).read_bytes() == (scratch / "alone" / file).read_bytes() for file in COMPARED)
            rows.append((f"{moment:.1f} s", how.name, status, reached, same and (status != 0 or reached == STAGES[0])))
    show(("After", "Signal", "Status", "Last written", "Failed, then resumed to the same run"), rows)
    sys.exit(not all(row[-1] for row in rows))


if __name__ == "__main__":
    main()
