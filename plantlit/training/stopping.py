"""Ending a fit at a number of steps."""

from lightning.pytorch import Callback, Trainer


class StepLimit(Callback):
    """Stands for `max_steps` in a resumed fit, where Lightning would enter the finished epoch again."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


def step_limit(trainer: Trainer) -> int | None:
    limits = [callback.steps for callback in trainer.callbacks if isinstance(callback, StepLimit)]  # type: ignore[attr-defined]
    return trainer.max_steps if trainer.max_steps > 0 else min(limits, default=None)
