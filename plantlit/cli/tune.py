"""`plantlit tune`"""

from plantlit.cli.lightning import Settings
from plantlit.run.results import closing_summary
from plantlit.run.tune import tune


def main(arguments: list[str]) -> None:
    explanation = "Trials per search. Run the same command again to go on with a search, or to add a worker."
    settings = Settings(
        "tune", arguments, lambda parser: parser.add_argument("--trials", type=int, default=30, help=explanation)
    )
    if folder := tune(settings.job(), settings.out, settings.config.trials):
        print(f"{closing_summary(folder)}\nTrials: {folder / 'trials.csv'}\nBest settings: {folder / 'config.yaml'}")
