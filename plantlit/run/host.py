"""Leaving the program that calls us as it was."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.pytorch.utilities.seed import isolate_rng

# Lightning's advice on things that plantlit has already settled.
_SETTLED = (
    ".*does not have many workers",
    ".*smaller than the logging interval",
    ".*in eval mode at the start of training",
    ".*sync_dist=True",
    ".*LeafSpec",
    ".*Grad strides do not match",
    ".*GPU available but not used",
    ".*Checkpoint directory .* exists and is not empty",
    ".*configure_optimizers` returned `None`",
    ".*The dirpath has changed",
)
_CHATTY = ("lightning.pytorch", "lightning.fabric", "optuna")


@contextmanager
def contained() -> Iterator[None]:
    """Quieten Lightning for a while. Afterwards the warning filters, the logs and all chance are as they were."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _CHATTY)}
    try:
        with warnings.catch_warnings(), isolate_rng():
            for message in _SETTLED:
                warnings.filterwarnings("ignore", message)
            for logger in levels:
                logger.setLevel(logging.WARNING)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
