"""`plantlit fit`"""

from pathlib import Path

from plantlit.cli.lightning import Settings
from plantlit.errors import PlantlitError
from plantlit.run.fit import fit
from plantlit.run.folder import read_config
from plantlit.run.results import closing_summary


def main(arguments: list[str]) -> None:
    settings = _parse(arguments)
    job, out, resume = settings.job(), settings.out, settings.config.resume
    if resume:
        if out and out.resolve() != Path(resume).resolve():
            raise PlantlitError("--resume goes on in the run's own folder; drop --out.")
        out, saved = Path(resume), read_config(Path(resume))
        job = _parse(["--config", str(out / "config.yaml"), *arguments]).job()
        for key in ("model", "seed_everything", "folds"):
            if job.config[key] != saved[key]:
                raise PlantlitError(f"--resume can't change the run's {key}; start a new run for that.")
    if folder := fit(job, out, bool(resume)):
        print(closing_summary(folder))


def _parse(arguments: list[str]) -> Settings:
    explanation = "Go on with this stopped run."
    return Settings("fit", arguments, lambda parser: parser.add_argument("--resume", type=str | None, help=explanation))
