"""Methods under a plain Trainer."""

import math

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping

import plantlit
from plantlit import DataModule, PlantlitError, XGBoost
from plantlit_plugins.methods.cnn_xgboost.module import CnnXgboost
from plantlit_plugins.methods.probe import Probe
from plantlit_plugins.methods.small_cnn.module import SmallCnn
from tests.support import TINY, scenes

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
    method = CnnXgboost(None).build(DataModule(tmp_path / "set", test_share=0, likeness_backbone=None))
    assert method.weights_of(torch.tensor([0, 1])).tolist() == pytest.approx([8 / 12, 8 / 4])
    loss = method.cross_entropy(torch.tensor([[0.5, 0.5], [0.75, 0.25]]).log(), torch.tensor([0, 1]))
    assert float(loss) == pytest.approx((2 / 3 * math.log(2) + 2 * math.log(4)) / 2)


def test_a_method_with_no_epochs_takes_no_step_whatever_the_trainer_allows(data):
    method, lightning = Probe(TINY), trainer(max_epochs=3)
    lightning.fit(method, datamodule=data)
    assert (lightning.global_step, [epoch["val_accuracy"] for epoch in method.history]) == (0, [1])


def test_a_users_early_stopping_stays_beside_the_methods_patience(data):
    method, own = SmallCnn(steps_per_epoch=2), EarlyStopping("val_loss", min_delta=9, patience=1)
    method.patience = 5
    trainer(max_epochs=9, callbacks=[own]).fit(method, datamodule=data)
    assert len(method.history) == 2


class Mismatched(Probe):
    def build_network(self, classes, size):
        network = super().build_network(classes, size)
        network.embed = lambda pixels: network.backbone(pixels // 2)
        return network


def test_a_network_that_does_not_embed_as_its_frozen_input_is_refused(photos):
    with pytest.raises(PlantlitError, match="must embed as its input's frozen backbones do"):
        plantlit.fit(photos, model=Mismatched(TINY))
