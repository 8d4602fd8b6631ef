import math
from pathlib import Path

import lightning
import pytest

from plantlit import DataModule
from plantlit_plugins.methods.finetune.module import Finetune
from tests.support import SMALL, TINY, cli, metrics


@pytest.mark.parametrize(
    ("backbone", "size", "given", "expected"),
    [
        ("test_convnext", 0.067, None, [2e-4, 2e-3]),
        ("test_convnext", 0.016, None, [5e-5, 2e-3]),
        (TINY, 0.23, None, [7e-4, 7e-3]),
        (TINY, 0.016, None, [2e-4, 2e-3]),
        (TINY, 0.23, 1e-5, [1e-5, 1e-4]),
    ],
)
def test_the_default_rate_suits_the_size_of_the_weights(photos, backbone, size, given, expected):
    class Sized(Finetune):
        def new_network(self, classes, side):
            network = self.build_network(classes, side)
            for weight in network.backbone.parameters():
                weight.data.normal_(0, size)
            return network

    trainer = lightning.Trainer(accelerator="cpu", max_steps=1, limit_val_batches=0, logger=False)
    trainer.fit(Sized(backbone, learning_rate=given), DataModule(photos, likeness_backbone=None, image_size=32))
    assert [group["initial_lr"] for group in trainer.optimizers[0].param_groups[-2:]] == pytest.approx(expected)


def test_a_small_set_gets_more_epochs(photos):
    assert [Finetune().epochs_for(steps) for steps in (1, 4, 8, 12, 500)] == [36, 36, 18, 12, 12]
    few = ["--model", "finetune", "--model.backbone", TINY, "--data.batch_size", 3, "--xgboost", "false"]
    cli("fit", "--data.root", photos, *SMALL, *few, "--out", "run")
    found = metrics(Path("run"))
    assert len(found["history"]) == math.ceil(144 / math.ceil(found["sizes"]["train"] / 3)) > 12
