"""Each check fails, with advice, on a plugin that is broken in its way."""

import socket
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
import torch
from torch import nn

from plantlit import Crop, DataModule, Method, Network, Range, Rate
from plantlit.testing import DATA_CHECKS, METHOD_CHECKS, parametrize_data_checks, parametrize_method_checks

CALLS = count()


class StrayRate(DataModule):
    crop = Crop({"a": [], "b": []}, rates=[Rate("sick", ["c"], ["a", "c"])])


class ShiftingClasses(DataModule):
    @property
    def classes(self):
        return self.manifest.classes[:: -1 if next(CALLS) % 2 else 1]


class Leaky(DataModule):
    @property
    def manifest(self):
        photos = super().manifest.photos
        return self.listing.of([*photos, *(replace(photo, split="train") for photo in photos)])


class CountedGroups(DataModule):
    def group_of(self, photo):
        return str(next(CALLS))


class AugmentedValidation(DataModule):
    def val_dataloader(self):
        return ((pixels + torch.rand(1), labels) for pixels, labels in super().val_dataloader())


class DataWithLambda(DataModule):
    def serve(self, wanted):
        self.rename = lambda name: name


class Flawed(Network):
    def __init__(self, classes, flaw):
        super().__init__()
        self.flaw, self.head = flaw, nn.Linear(3, classes)
        self.shift = torch.randn(3) if flaw == "unsaved" else 0
        self.spare = nn.Linear(1, 1) if flaw == "idle" else None
        self.scale = (lambda x: x) if flaw == "lambda" else None
        if flaw == "download":
            with suppress(OSError):
                socket.getaddrinfo("127.0.0.1", 0)

    def embed(self, pixels):
        colours = pixels.float().mean((2, 3)) / 255 + self.shift
        return {"noise": colours + torch.rand(3), "batch": colours - colours.mean(0)}.get(self.flaw, colours)

    def classify(self, embeddings):
        return self.head(embeddings)


class FlawedMethod(Method):
    def __init__(self, flaw):
        super().__init__()
        self.flaw = flaw

    def build_network(self, classes, size):
        return Flawed(classes, self.flaw)

    def search_space(self):
        return {"depth": Range(1, 3)} if self.flaw == "space" else {}


BROKEN = [
    ("check_declarations_agree", StrayRate, "spell them as"),
    ("check_classes_are_stable", ShiftingClasses, "declare them"),
    ("check_splits_are_disjoint", Leaky, "several splits"),
    ("check_splits_are_repeatable", CountedGroups, "no counter"),
    ("check_evaluation_is_deterministic", AugmentedValidation, "only in training"),
    ("check_data_pickles", DataWithLambda, "no lambda"),
    ("check_search_names_arguments", "space", "'depth'"),
    ("check_method_pickles", "lambda", "no lambda"),
    ("check_every_weight_gets_a_gradient", "idle", "network.spare.weight"),
    ("check_prediction_is_deterministic", "noise", "self.training"),
    ("check_prediction_ignores_its_batch", "batch", "dimension 0"),
    ("check_model_reloads_offline", "unsaved", "parameters and buffers"),
    ("check_model_reloads_offline", "download", "plantlit.Backbone"),
]


def checks(marks):
    return {parameter.id: parameter.values[0] for parameter in marks.args[1]}


@pytest.mark.parametrize(("name", "plugin", "advice"), BROKEN)
def test_a_broken_plugin_fails(name, plugin, advice, tmp_path):
    is_method = isinstance(plugin, str)
    marks = parametrize_method_checks(FlawedMethod, flaw=plugin) if is_method else parametrize_data_checks(plugin)
    with pytest.raises(AssertionError, match=advice):
        checks(marks)[name](tmp_path)


@parametrize_method_checks(FlawedMethod, flaw=None)
def test_the_same_method_without_a_flaw_passes(check, tmp_path):
    check(tmp_path)


def test_every_check_has_a_broken_plugin():
    assert {name for name, _, _ in BROKEN} == {check.__name__ for check in (*DATA_CHECKS, *METHOD_CHECKS)}
