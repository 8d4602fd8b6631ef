"""Bayesian search with Optuna, on validation alone."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from lightning.pytorch import Callback, LightningModule, Trainer
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from plantlit.distributed import TOGETHER, rank, world_size
from plantlit.errors import PlantlitError
from plantlit.progress import progress
from plantlit.training.method import Method
from plantlit.training.space import Range, Search

Train = Callable[[Method, list[Callback]], None]

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)


class Study:
    """One search, kept in a journal file: it survives being stopped, and several workers can share it.

    Every rank takes part in each trial's training; the first one alone talks to Optuna.
    """

    def __init__(self, method: Method, search: Search, journal: Path, seed: int) -> None:
        self._method, self._search, self._seed = method, search, seed
        if rank() == 0:
            self._study = optuna.create_study(
                storage=JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal)))),
                study_name=search.name,
                direction="maximize",
                pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=4),
                load_if_exists=True,
            )

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(states=_FINISHED)

    def run(self, trials: int, train: Train) -> dict[str, Any]:
        """Go on until this many trials have finished, and return the best settings."""
        for _ in progress(range(trials - TOGETHER.once(lambda: len(self.trials))), self._search.name, unit="trial"):
            settings = TOGETHER.once(lambda: self._ask() if len(self.trials) < trials else None)
            if settings is None:
                break
            self._try(settings, train)
        return TOGETHER.once(self._best)

    def _ask(self) -> dict[str, Any]:
        if not any(trial.user_attrs.get("start") for trial in self.trials):
            # The settings as given go first, so that the winner is no worse than they are.
            given = self._method.arguments | dict(self._search.fixed)
            start = {name: given[name] for name in self._search.space if name in given}
            inside = {name: value for name, value in start.items() if _holds(self._search.space[name], value)}
            outside = {name: value for name, value in start.items() if name not in inside}
            self._study.enqueue_trial(inside, user_attrs={"start": True, "outside": outside})
        self._trial = self._study.ask()
        # Seeded by the trial's number, so that a resumed search doesn't draw its first trials again.
        seed = int(np.random.SeedSequence([self._seed, self._trial.number]).generate_state(1)[0])
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6)
        outside, space = self._trial.user_attrs.get("outside", {}), self._search.space
        return {name: outside[name] if name in outside else _suggest(self._trial, name, space[name]) for name in space}

    def _try(self, settings: dict[str, Any], train: Train) -> None:
        pruning = _Pruning(self._should_prune)
        try:
            method = self._method.rebuilt(**{**self._search.fixed, **settings})
            train(method, [pruning])
            best, state = dict(method.best_epoch), TrialState.PRUNED if pruning.pruned else TrialState.COMPLETE
            facts: dict[str, Any] = {**best, "epochs": len(method.history)}
        except OSError:
            raise
        except Exception as error:
            if world_size() > 1 and not isinstance(error, PlantlitError):
                raise  # It may be this rank's alone, and the others would wait for it.
            state, facts = TrialState.FAIL, {"error": f"{type(error).__name__}: {error}"}
        if rank() == 0:
            for name, value in facts.items():
                self._trial.set_user_attr(name, value)
            self._study.tell(self._trial, facts["val_score"] if state is TrialState.COMPLETE else None, state)

    def _should_prune(self, epoch: int, score: float) -> bool:
        self._trial.report(score, epoch)
        return not self._trial.user_attrs.get("start") and self._trial.should_prune()

    def _best(self) -> dict[str, Any]:
        if not any(trial.state is TrialState.COMPLETE for trial in self.trials):
            cause = self.trials[-1].user_attrs.get("error")
            raise PlantlitError(f"No trial of the search {self._search.name!r} finished (the last: {cause}).")
        return settings_of(self._study.best_trial)


class _Pruning(Callback):
    def __init__(self, should_prune: Callable[[int, float], bool]) -> None:
        self._should_prune, self.pruned = should_prune, False

    def on_train_epoch_end(self, trainer: Trainer, method: LightningModule) -> None:
        assert isinstance(method, Method)
        if method.history and not trainer.should_stop:
            self.pruned = TOGETHER.once(
                lambda: self._should_prune(trainer.current_epoch, method.best_epoch["val_score"])
            )
            trainer.should_stop = self.pruned


def settings_of(trial: FrozenTrial) -> dict[str, Any]:
    """With any given values that lie outside the space, where Optuna can't hold them."""
    return {**trial.params, **trial.user_attrs.get("outside", {})}


def _holds(values: Range | Sequence[Any], value: Any) -> bool:
    if not isinstance(values, Range):
        return value in values
    steps = 0 if value is None or not values.step else (value - values.low) / values.step
    return value is not None and values.low <= value <= values.high and abs(steps - round(steps)) < 1e-6


def _suggest(trial: optuna.Trial, name: str, values: Range | Sequence[Any]) -> Any:
    if not isinstance(values, Range):
        return trial.suggest_categorical(name, values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(name, values.low, values.high, step=int(values.step or 1), log=values.log)
    return trial.suggest_float(name, values.low, values.high, step=values.step, log=values.log)
