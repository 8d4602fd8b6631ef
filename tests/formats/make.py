"""Makes the runs in format-1.tar.xz. Run it with the release that wrote that format, c38ee7d, on the path.

    python make.py PHOTOS_IN_CLASS_FOLDERS OUT.tar.xz

The backbones get seeded signs for weights, which are nobody's and compress well.
"""

import contextlib
import json
import math
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import timm
import torch

from plantlit.cli.main import run

BACKBONE = "test_convnext.r160_in1k"
EVERY = (
    "--data.root photos --data.image_size 64 --data.likeness_backbone null --data.batch_size 8 --trainer.precision 32"
)
RUNS = {
    "probe": f"--model.backbone {BACKBONE}",
    "finetune": f"--model.backbone {BACKBONE} --model.frozen_stages 4 --trainer.max_epochs 3",
    "cnn_xgboost": "--model.widths [8,16] --model.hidden 16 --model.learning_rate 0.02 --trainer.max_epochs 6",
    "xeffda": f"--model.members [{BACKBONE}] --model.views 2 --model.units1 16 --model.units2 8 --model.units3 8 "
    "--model.learning_rate 0.01 --trainer.max_epochs 6",
    "small_cnn": "--model.depth 2 --data.image_size 16 --model.steps_per_epoch 30 --trainer.max_epochs 1",
    "adaptive_fusion": f"--model.backbone {BACKBONE} --model.widths [8,8] --trainer.max_epochs 6",
}
STOPPED = ("probe", "cnn_xgboost")


def signs(name, size):
    torch.manual_seed(0)
    state = timm.create_model(name, num_classes=0).state_dict()
    return {key: w.sign() / math.sqrt(w[0].numel()) if w.ndim > 1 else w for key, w in state.items()}


def fit(method, out):
    run(["fit", "--model", method, *EVERY.split(), *RUNS[method].split(), "--out", out])


def main(photos, target):
    home = Path(tempfile.gettempdir(), "format-1")
    shutil.copytree(photos, home / "photos")
    with contextlib.chdir(home), patch("plantlit.embeddings.backbone.pretrained_state", signs):
        for method in RUNS:
            fit(method, method)
            run(["predict", method, "photos", "--out", f"{method}.csv"])
            assert json.loads(Path(method, "model", "model.json").read_bytes())["format"] == 1
            for checkpoint in Path(method).glob("checkpoints/*.ckpt"):
                checkpoint.unlink()
        for method in STOPPED:
            with patch("plantlit.training.boosting.grow_trees", side_effect=OSError), contextlib.suppress(OSError):
                fit(method, f"stopped-{method}")
    with tarfile.open(target, "w:xz") as archive:
        archive.add(home, ".", filter=lambda member: member.replace(uname="", gname="", deep=False))
    shutil.rmtree(home)


if __name__ == "__main__":
    main(*sys.argv[1:])
