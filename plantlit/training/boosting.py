"""The `xgboost` callback."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from plantlit.distributed import TOGETHER
from plantlit.errors import PlantlitError
from plantlit.heads.boosting import Boosting
from plantlit.training.method import Method


class XGBoost(Callback):
    def __init__(
        self,
        rounds: int = 300,
        patience: int = 10,
        max_depth: int = 3,
        learning_rate: float = 0.3,
        columns: int = 384,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        """After a fit, fits trees on the embeddings of the best weights, and gives them to the method.

        Args:
            rounds: The most trees per class.
            patience: Stop after this many rounds with no gain in validation log loss.
            max_depth: Of each tree.
            learning_rate: XGBoost's `eta`.
            columns: The trees see this many columns of the embedding: those that best set each class apart.
            parameters: Any others of XGBoost's.
        """
        self.head = Boosting(
            rounds, patience, columns, {"max_depth": max_depth, "eta": learning_rate, **(parameters or {})}
        )

    @torch.no_grad()
    def on_fit_end(self, trainer: Trainer, method: LightningModule) -> None:
        if not isinstance(method, Method):
            raise PlantlitError("The xgboost callback works only with a plantlit method.")
        method.restore_best()
        feed, network = method.data.feed, method.network
        features, parts = feed.input.features, feed.parts_of(network)
        feed.store.embed(features, feed.dataset.photos, parts, workers=TOGETHER)  # So no rank waits for the trees.
        if trainer.is_global_zero:
            train, val = (
                (feed.store.embed(features, feed.dataset.part(split), parts), feed.targets(split))
                for split in ("train", "val")
            )

            def logits(embeddings: torch.Tensor) -> torch.Tensor:
                return network.eval().classify(embeddings.to(method.device)).float().cpu()

            beside, weights = logits if method.head == "sum" else None, method.weights_of(train[1]) * feed.repeats
            method.add_head(self.head.fit(train, val, feed.task, weights, feed.seed, beside))
