"""fastai's `fine_tune`, at the learning rate and with the squished, cropped photos that suit a timm ConvNeXt.

It reads a task as JSON from the file named, and writes the result beside it. It needs fastai and timm, not plantlit.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from fastai.vision import all as fa

task = json.loads(Path(sys.argv[1]).read_bytes())
curve = []


class Bf16(fa.Callback):
    """fastai's own `to_bf16` acts only on CUDA."""

    def before_batch(self):
        self.learn.xb = (self.x.contiguous(memory_format=torch.channels_last),)
        self.cast = torch.autocast("cpu", torch.bfloat16, task["bf16"])
        self.cast.__enter__()

    def after_pred(self):
        self.cast.__exit__(None, None, None)
        self.learn.pred = self.pred.float()


class Curve(fa.Callback):
    order = fa.Recorder.order + 1

    def after_epoch(self):
        curve.append((time.time(), float(self.recorder.final_record[-1])))
        if time.time() > task["deadline"]:
            raise fa.CancelFitException


fa.set_seed(0)
photos = pd.read_csv(task["table"], dtype=str)
learning = photos[photos.split != "test"].assign(held_out=photos.split == "val")
loaders = fa.ImageDataLoaders.from_df(
    learning,
    "/",
    fn_col="path",
    label_col="label",
    valid_col="held_out",
    bs=16,
    num_workers=0,
    item_tfms=fa.Resize(256, method="squish"),
    batch_tfms=fa.aug_transforms(size=224, min_scale=0.75, flip_vert=True),
)
learner = fa.vision_learner(loaders, task["backbone"], metrics=fa.accuracy, cbs=Bf16())
learner.model.to(memory_format=torch.channels_last)
with learner.no_bar():
    learner.fine_tune(max(1, task["epochs"] - 1), 0.01, cbs=Curve())
    finished = time.time()
    scores, _ = learner.get_preds(dl=loaders.test_dl(photos[photos.split == "test"]))
labels = [loaders.vocab[index] for index in scores.argmax(1).tolist()]
Path(task["result"]).write_text(json.dumps({"curve": curve, "finished": finished, "labels": labels}))
