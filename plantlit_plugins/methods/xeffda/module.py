"""Training XEffDa's tops on cached embeddings, each as if it were alone."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional

from plantlit import (
    DataModule,
    Frozen,
    Geometry,
    Input,
    Method,
    Network,
    PlantlitError,
    Pooling,
    Range,
    Search,
    Space,
    centre_and_spread,
    ranking,
)
from plantlit_plugins.methods.keras import generator_augmentation, rmsprop
from plantlit_plugins.methods.xeffda.network import Top, XEffDaNetwork, vote_weights

_SCORE_UNITS = 10**12  # Whole numbers: single precision would lose the tie-break, and Apple GPUs have no double.
_SPACE: Space = {
    "units1": Range(128, 512, step=128),
    "units2": Range(64, 256, step=32),
    "units3": Range(16, 64, step=16),
    "dropout": Range(0.2, 0.8),
    "learning_rate": [1e-2, 1e-3, 1e-4],
    "alpha": Range(1e-5, 1e-1, log=True),
    "l1_ratio": Range(0.0, 1.0),
    "gamma": Range(1e-6, 1.0, log=True),
}


class XEffDa(Method):
    network: XEffDaNetwork
    epochs = 100
    description = (
        "Each backbone fed a top of three dense layers, and their probabilities were weighted by validation accuracy "
        "(XEffDa: Ma, Chen and Wang, Smart Agriculture, 2025, doi:10.12133/j.smartag.SA202411026)."
    )
    scores: Tensor
    accuracies: Tensor
    waited: Tensor

    def __init__(
        self,
        members: tuple[str, ...] = ("efficientnet_b0.ra_in1k", "convnext_tiny.fb_in22k", "densenet201.tv_in1k"),
        leaf: Literal["trim", "crop", "replace"] | None = "trim",
        pooling: Pooling = "stages",
        views: int = 1,
        units1: int = 256,
        units2: int = 128,
        units3: int = 64,
        dropout: float = 0.29,
        learning_rate: float = 1e-4,
        alpha: float = 3.11e-5,
        l1_ratio: float = 0.258,
        gamma: float = 1e-4,
        tops: list[dict[str, int | float]] | None = None,
        patience: int = 10,
        vote_scale: float = 100.0,
    ) -> None:
        """An ensemble of frozen backbones with dense tops, weighted by their validation accuracies.

        Args:
            members: timm names. The paper has legacy_xception.tf_in1k in the place of ConvNeXt.
            leaf: `trim` the margins that hold no colour of a leaf or a lesion; `crop` to the main green region, as in
                the paper; `replace` what lies outside that; or null for the whole frame.
            pooling: `pooled` reads each member's last layer, as in the paper; `stages` reads every stage.
            views: Cached looks at each training photo: the photo itself, and augmented ones.
            units1: The width of each top's first layer.
            units2: Of its second.
            units3: Of its third.
            dropout: After each of them.
            learning_rate: Of RMSprop.
            alpha: The strength of ElasticNet; 0 turns it off.
            l1_ratio: Its share of L1.
            gamma: The strength of the reconstruction term; 0 turns it off.
            tops: For each member in turn, its own values for the settings from units1 to gamma.
            patience: A member stops after this many epochs with no gain on validation.
            vote_scale: Multiplies the accuracies before their softmax: 100 reads them as percentages, 1 as fractions.
        """
        frozen = tuple(Frozen(name, pooling) for name in members)
        super().__init__(Input(Geometry(leaf=leaf), generator_augmentation(), frozen, views, batch_size=64))
        if not members or len(set(members)) < len(members):
            raise PlantlitError("--model.members must name at least one backbone, and none twice.")
        if tops and (len(tops) != len(members) or any(top.keys() - _SPACE.keys() for top in tops)):
            raise PlantlitError(f"--model.tops needs an entry for each member, with keys among {', '.join(_SPACE)}.")
        self.names, self.patience, self.vote_scale = members, patience, vote_scale
        self.pooling = pooling
        shared = {name: self.arguments[name] for name in _SPACE}
        self.settings = [shared | own for own in tops or [{}] * len(members)]

    def build_network(self, classes: int, size: int) -> Network:
        return XEffDaNetwork(classes, size, self.names, list(map(_units, self.settings)), self.pooling)

    def initialise(self, data: DataModule) -> None:
        if self.pooling != "pooled":  # Their statistics differ in scale by orders of magnitude.
            own = (centre_and_spread(data.embedded("train", [part])[0]) for part in self.input.frozen)
            self.network.centre, self.network.spread = map(torch.cat, zip(*own, strict=True))
        # These learn; the network's own tops hold each one's best weights so far.
        self.learners = nn.ModuleList()
        for name, width, settings in zip(self.names, self.network.widths, self.settings, strict=True):
            _seed(data.feed.seed, name)
            self.learners.append(Top(width, _units(settings), len(data.classes), settings["dropout"]))
        self.network.tops.requires_grad_(False)
        self.register_buffer("scores", torch.full((len(self.names),), -_SCORE_UNITS))
        self.register_buffer("accuracies", torch.zeros(len(self.names)))
        self.register_buffer("waited", torch.zeros(len(self.names), dtype=torch.long))

    def loss(self, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        total, logits = inputs.new_zeros((), requires_grad=True), []  # For when every member has stopped.
        for index, (part, settings) in enumerate(zip(self.network.parts(inputs), self.settings, strict=True)):
            if self.waited[index] >= (self.patience or 1):
                logits.append(self.network.tops[index].eval()(part))
                continue
            # With its own chances, a member trains the same in an ensemble as in its search.
            _seed(self.global_step, self.names[index])
            learner: Any = self.learners[index]
            own, penalty = learner.penalised(part, settings["alpha"], settings["l1_ratio"], settings["gamma"])
            total = total + self.cross_entropy(own, labels) + penalty
            logits.append(own)
        return total, self.network.vote(torch.stack(logits).detach())

    def configure_optimizers(self) -> OptimizerLRScheduler:
        pairs = zip(self.learners, self.settings, strict=True)
        return rmsprop([{"params": top.parameters(), "lr": settings["learning_rate"]} for top, settings in pairs])

    def on_validation_epoch_start(self) -> None:
        if self.trainer.sanity_checking or self.trainer.state.fn != "fit":
            return
        embeddings, labels = (tensor.to(self.device) for tensor in self.data.embedded("val"))
        for index, part in enumerate(self.network.parts(embeddings.float())):
            if self.waited[index] < (self.patience or 1):
                logits = self.learners[index](part)
                accuracy = float((logits.argmax(1) == labels).float().mean())
                score = round(_SCORE_UNITS * ranking(accuracy, float(functional.cross_entropy(logits, labels))))
                self.waited[index] += 1
                if score > self.scores[index]:
                    self.scores[index], self.accuracies[index], self.waited[index] = score, accuracy, 0
                    self.network.tops[index].load_state_dict(self.learners[index].state_dict())
        self.network.votes.copy_(vote_weights(self.accuracies, self.vote_scale))

    def validation_score(self, accuracy: float, loss: float) -> float:
        """Rises whenever a member improves, so the run ends, and is best, when all have stopped."""
        return int(self.scores.sum()) / len(self.scores) / _SCORE_UNITS

    def searches(self) -> Sequence[Search]:
        pairs = zip(self.names, self.settings, strict=True)
        return [Search(name, _SPACE, {**settings, "members": (name,), "tops": None}) for name, settings in pairs]

    def tuned(self, winners: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        return {"tops": [dict(winners[name]) for name in self.names]}


def _units(settings: Mapping[str, Any]) -> list[int]:
    return [int(settings[f"units{layer}"]) for layer in (1, 2, 3)]


def _seed(number: int, name: str) -> None:
    torch.manual_seed(zlib.crc32(f"{number} {name}".encode()))
