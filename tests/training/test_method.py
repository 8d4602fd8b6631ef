"""Methods under a plain Trainer."""

import math

import pytest
import torch
from lightning.pytorch import Callback, Trainer

import plantlit
from plantlit import DataModule, PlantlitError, XGBoost
from plantlit_plugins.methods.cnn_xgboost.module import CnnXgboost
from plantlit_plugins.methods.small_cnn.module import SmallCnn
from tests.support import scenes

pytestmark = pytest.mark.filterwarnings("ignore")


def trainer(**arguments):
    return Trainer(logger=False, enable_checkpointing=False, enable_model_summary=False, accelerator="cpu", **arguments)


@pytest.fixture
def data(photos):
    return DataModule(photos, likeness_backbone=None, image_size=48, batch_size=8)


def test_a_plain_trainer_fits_tests_predicts_and_saves(data, photos):
    torch.manual_seed(0)
    method, lightning = SmallCnn(4, 0.1, 5e-4, steps_per_epoch=40), trainer(max_epochs=4, callbacks=[XGBoost()])
    lightning.fit(method, datamodule=data)
    assert lightning.test(method, datamodule=data, verbose=False)[0]["test_accuracy"] == 1
    assert torch.cat(lightning.predict(method, datamodule=data)).argmax(1).tolist() == data.targets("test").tolist()
    plantlit.save(method, data, "model")
    assert {found.label for found in plantlit.load("model").predict(photos / "rust")} == {"rust"}
    assert plantlit.load("model").model.heads == ("network", "xgboost", "sum")


class Spoil(Callback):
    def __init__(self, value):
        self.value = value

    def on_train_epoch_start(self, trainer, method):
        if trainer.current_epoch == 1:
            self.before = method.network.output.weight.detach().clone()
            for weight in method.parameters():
                weight.data.fill_(self.value)


def test_a_fit_stops_early_and_ends_with_its_best_weights(data):
    torch.manual_seed(0)
    method, spoil = SmallCnn(learning_rate=5e-4, steps_per_epoch=15), Spoil(0)
    method.patience = 2
    trainer(max_epochs=9, callbacks=[spoil]).fit(method, datamodule=data)
    assert len(method.history) == 3
    assert torch.equal(method.network.output.weight, spoil.before)


def test_a_loss_that_is_not_finite_stops_the_fit(data):
    with pytest.raises(PlantlitError, match="stopped being finite in epoch 2"):
        trainer(max_epochs=3, callbacks=[Spoil(math.nan)]).fit(SmallCnn(steps_per_epoch=2), datamodule=data)


def test_class_weights_are_inverse_frequencies_with_a_mean_of_one(tmp_path):
    scenes(tmp_path / "set" / "train", ["a"], 6)
    scenes(tmp_path / "set" / "train", ["b"], 2, seed=1)
    scenes(tmp_path / "set" / "val", ["a", "b"], 1, seed=2)
    method = CnnXgboost().build(DataModule(tmp_path / "set", test_share=0, likeness_backbone=None))
    assert method.weights_of(torch.tensor([0, 1])).tolist() == pytest.approx([8 / 12, 8 / 4])
    loss = method.cross_entropy(torch.tensor([[0.5, 0.5], [0.75, 0.25]]).log(), torch.tensor([0, 1]))
    assert float(loss) == pytest.approx((2 / 3 * math.log(2) + 2 * math.log(4)) / 2)
