"""`plantlit fit`"""

import argparse
from pathlib import Path

from plantlit import api
from plantlit.cli.parsers import job_parser
from plantlit.errors import PlantlitError
from plantlit.settings.job import resuming, updating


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
    run, trusted = given.resume, given.trust_config == "true"
    with updating(given.earlier, trusted) if given.earlier and not run else resuming(run, trusted) as saved:
        config = parser.plain(parser.parsed([*saved, *arguments]))
    if config.pop("resume") and not run:
        raise PlantlitError("A config can't ask to resume; run `plantlit fit --resume RUN`.")
    del config["trust_config"]
    finished = run and (run / "report.html").is_file()
    if result := api.fit(config=config, resume=run, trust_config=trusted):
        print(f"The run {run} has finished already.\n" * bool(finished) + str(result))
