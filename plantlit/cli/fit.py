"""`plantlit fit`"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from plantlit import api
from plantlit.cli.parsers import job_parser
from plantlit.errors import PlantlitError
from plantlit.run.folder import check_unused, new_folder
from plantlit.settings.job import inherited


def main(arguments: list[str]) -> None:
    early = argparse.ArgumentParser("plantlit fit", add_help=False, allow_abbrev=False)
    early.add_argument("--resume", type=Path)
    early.add_argument("--from", type=Path, dest="earlier")
    early.add_argument("--trust_config")
    given, parser = early.parse_known_args(arguments)[0], job_parser("fit")
    parser.add_argument("--resume", type=str | None, help="Go on with this stopped run.")
    parser.add_argument(
        "--trust_config",
        type=bool,
        default=False,
        help="On resuming or updating someone else's run, let it import any class.",
    )
    parser.add_argument("--seeds", type=int, default=1, help="Train so many times on one split, in OUT/seed-N.")
    run, trusted = given.resume, given.trust_config == "true"
    with inherited(run, given.earlier, trusted) as saved:
        config = parser.plain(parser.parsed([*saved, *arguments]))
    if config.pop("resume") and not run:
        raise PlantlitError("A config can't ask to resume; run `plantlit fit --resume RUN`.")
    del config["trust_config"]
    if (seeds := config.pop("seeds")) != 1:
        if seeds < 1 or run:
            raise PlantlitError(
                "--seeds must be at least 1, and starts new runs; resume each of them by its own folder."
            )
        return _over_seeds(config, seeds)
    finished = run and (run / "report.html").is_file()
    if result := api.fit(config=config, resume=run, trust_config=trusted):
        print(f"The run {run} has finished already.\n" * bool(finished) + str(result))


def _over_seeds(config: dict[str, Any], count: int) -> None:
    """Each in a process of its own, as one that has started other ranks can't do so again."""
    first, data = config["seed_everything"], config["data"]["init_args"]
    data["seed"] = first if data.get("seed") is None else data["seed"]
    check_unused(folder := Path(config["out"]) if config["out"] else new_folder("seeds"))
    for seed in range(first, first + count):
        own = json.dumps(config | {"seed_everything": seed, "out": str(folder / f"seed-{seed}")}, ensure_ascii=False)
        if status := subprocess.call([sys.executable, "-m", "plantlit", "fit", f"--config={own}"]):
            sys.exit(status)
    print(f"For their mean and spread: plantlit compare {folder}")
