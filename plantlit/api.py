"""The commands as functions. The CLI is a shell over these."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plantlit.errors import PlantlitError
from plantlit.files import Place
from plantlit.run import fit as fitting
from plantlit.run import test as testing
from plantlit.run.host import contained
from plantlit.run.results import AuditResult, Result
from plantlit.run.resume import check_changes
from plantlit.settings.job import Settings, inherited
from plantlit.settings.keywords import parse_keywords
from plantlit.settings.parser import hardware

_ONE_DEVICE = "--trainer.devices=1"  # Several would start the calling program again for each, which a notebook can't.


def fit(
    root: Place | None = None,
    *,
    out: Place | None = None,
    resume: Place | None = None,
    from_: Place | None = None,
    trust_config: bool = False,
    **settings: Any,
) -> Result | None:
    """Train a model on labelled photos, test it, and write a run folder. None on all ranks but the first.

    Args:
        root: A folder or an archive of photos.
        out: The run folder. By default, a new one under `runs/`.
        resume: A stopped run to go on with.
        from_: A finished run to update: its photos and settings, with these.
        trust_config: On resuming or updating someone else's run, let it import any class.
        settings: Any of `plantlit fit`, such as `labels="a.csv"`, `model="finetune"`, `max_epochs=5` or `folds=5`.
            `data` and `model` take a name, a class, an object or a mapping; `config` a file or a mapping; and
            `trainer` a mapping.
    """
    parser, run = Settings.of("fit"), None if resume is None else Path(resume)
    settings |= {"from": earlier} if (earlier := from_ or settings.get("from")) else {}
    with contained():
        with inherited(run, earlier, trust_config) as saved:
            config, objects = parse_keywords(parser, [_ONE_DEVICE, *saved], _with(settings, root, out))
            job = parser.job(config, objects)
            # Once parsed, a run's settings have the defaults of any that its method has gained since.
            before = parser.plain(parser.parsed(saved)) if run else {}
        if run is None:
            return Result.of(fitting.fit(job, _out(config)))
        if config.out and Path(config.out).resolve() != run.resolve():
            raise PlantlitError("--resume goes on in the run's own folder; drop --out.")
        check_changes(run, before, job.config)
        return Result.of(run if (run / "report.html").is_file() else fitting.fit(job, run, resume=True))


def tune(root: Place | None = None, *, out: Place | None = None, **settings: Any) -> Result | None:
    """Search a method's settings on validation, and fit the best. It takes `trials`, and the settings of `fit`."""
    from plantlit.run import tune as tuning  # Optuna is slow to import.

    parser = Settings.of("tune")
    with contained():
        config, objects = parse_keywords(parser, [_ONE_DEVICE], _with(settings, root, out))
        return Result.of(tuning.tune(parser.job(config, objects), _out(config), config.trials))


def test(run: Place, root: Place | None = None, *, out: Place | None = None, **settings: Any) -> Result | None:
    """Score a run, or its `model/`, on labelled photos: by default, on its own. It takes the data settings of `fit`."""
    parser = Settings.of("test")
    with contained():
        config, _ = parse_keywords(parser, [], _with(settings, root, out))
        return Result.of(testing.test(Path(run), parser.built(config).data, hardware(config), _out(config)))


test.__test__ = False  # type: ignore[attr-defined]  # Or pytest would collect it from a test file that imports it.


def audit(root: Place | None = None, *, out: Place | None = None, **settings: Any) -> AuditResult:
    """Look for copies, leaks, wrong labels and shortcuts. It takes the data settings of `fit`."""
    from plantlit.run import audit as auditing

    parser = Settings.of("audit")
    with contained():
        config, _ = parse_keywords(parser, [], _with(settings, root, out))
        return auditing.audit(parser.built(config).data, _out(config), config.trainer.accelerator)


def _with(settings: Mapping[str, Any], root: Place | None, out: Place | None) -> dict[str, Any]:
    return {**settings, **{key: value for key, value in (("data.root", root), ("out", out)) if value is not None}}


def _out(config: Any) -> Path | None:
    return Path(config.out) if config.out else None
