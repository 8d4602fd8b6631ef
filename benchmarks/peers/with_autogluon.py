"""AutoGluon's `MultiModalPredictor`, with small batches, whole frames and flips.

It reads a task as JSON from the file named, and writes the result beside it. It needs AutoGluon, not plantlit.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor
from autogluon.multimodal.learners import base
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

task = json.loads(Path(sys.argv[1]).read_bytes())
folder = str(Path(task["result"]).with_name("autogluon"))
photos = pd.read_csv(task["table"], dtype=str)
train, val, test = (photos[photos.split == split][["path", "label"]] for split in ("train", "val", "test"))
own_choice = base.infer_precision
if task["bf16"]:  # No setting gives it bf16 on a CPU, which would leave it at half the speed.
    base.infer_precision = lambda **_: "bf16-mixed"
predictor = MultiModalPredictor("label", "multiclass", eval_metric="accuracy", path=folder, enable_progress_bar=False)
predictor.fit(
    train,
    tuning_data=val,
    column_types={"path": "image_path"},
    time_limit=int(task["deadline"] - time.time()),
    seed=0,
    hyperparameters={
        "model.names": ["timm_image"],
        "model.timm_image.checkpoint_name": task["backbone"],
        "model.timm_image.train_transforms": [
            "resize_to_square",
            "random_horizontal_flip",
            "random_vertical_flip",
            "trivial_augment",
        ],
        "model.timm_image.val_transforms": ["resize_to_square"],
        "optim.max_epochs": task["epochs"],
        "optim.val_check_interval": 1.0,
        "env.batch_size": 16,
        "env.per_gpu_batch_size": 16,
        "env.inference_batch_size_ratio": 1,
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    },
)
finished = time.time()
base.infer_precision = own_choice
curve = [(event.wall_time, event.value) for event in EventAccumulator(folder).Reload().Scalars("val_accuracy")]
labels = predictor.predict(test[["path"]]).tolist()
Path(task["result"]).write_text(json.dumps({"curve": curve, "finished": finished, "labels": labels}))
