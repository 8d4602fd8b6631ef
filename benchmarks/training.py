"""Training photos a second, beside a plain timm and Lightning script with the same network, batch and augmentation.

Each row is a process of its own, on one GPU if there is one. The plain script is run as it comes, and tuned: with
channels-last, and bf16 where the hardware has it. It reads the files in loader processes, one for each core but one.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from lightning.pytorch import LightningModule, Trainer
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from benchmarks.harness import show
from benchmarks.rate import Rate, rate_of, training_rate
from plantlit import DEFAULT_BACKBONE
from plantlit.data.photos.augment import Augmenter
from plantlit.features.engine import Engine
from plantlit.machine import cores
from plantlit_plugins.methods.finetune.module import Finetune

SIZE = 224


class Plain(LightningModule):
    def __init__(self, backbone: str, classes: int, layout: torch.memory_format) -> None:
        super().__init__()
        self.network = timm.create_model(backbone, pretrained=True, num_classes=classes).to(memory_format=layout)
        self.layout = layout

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.network(batch[0].contiguous(memory_format=self.layout)), batch[1])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-4)


class Transform:
    def __init__(self) -> None:
        self.augment = Augmenter(Finetune().input.augmentation, SIZE)

    def __call__(self, picture: Image.Image) -> torch.Tensor:
        pixels = self.augment(np.asarray(picture.resize((SIZE, SIZE))), int(torch.randint(1 << 62, ())))
        return (torch.tensor(pixels).permute(2, 0, 1) / 255 - 0.45) / 0.225


def plain_script(given: argparse.Namespace) -> None:
    photos, tuned = ImageFolder(given.photos, Transform()), given.plain == "tuned"
    loader = DataLoader(photos, given.batch, True, num_workers=cores() - 1, pin_memory=torch.cuda.is_available())
    Trainer(
        devices=1,
        precision="bf16-mixed" if tuned and Engine.on().bf16 else "32-true",
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        callbacks=[Rate(given.file, given.steps)],
    ).fit(Plain(given.backbone, len(photos.classes), torch.channels_last if tuned else torch.contiguous_format), loader)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="Class folders.")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--plain", choices=("plain", "tuned"), help=argparse.SUPPRESS)
    parser.add_argument("--file", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.plain:
        return plain_script(given)
    script = ["-m", "benchmarks.training", given.photos, "--backbone", given.backbone, "--batch", given.batch]
    plain = [
        rate_of(lambda file, kind=kind: [*script, "--steps", given.steps, "--plain", kind, "--file", file])
        for kind in ("plain", "tuned")
    ]
    ours = ["--data.root", given.photos, "--model", "finetune", "--model.backbone", given.backbone]
    ours += ["--data.batch_size", given.batch, "--data.split", "random", "--trainer.devices", 1]
    whole = ["--model.frozen_stages", 0]
    rates = {
        "Plain script": plain[0],
        f"with {'bf16 and ' * Engine.on().bf16}channels-last": plain[1],
        "plantlit, training all of the network": training_rate(ours + whole, given.steps),
        "plantlit, with two stages frozen, as by default": training_rate(ours, given.steps),
    }
    rows = ((name, f"{rate:.1f}", *(f"{rate / other:.2f}" for other in plain)) for name, rate in rates.items())
    show(("Training", "Photos a second", "Times the plain script", "Times the tuned one"), rows)


if __name__ == "__main__":
    main()
