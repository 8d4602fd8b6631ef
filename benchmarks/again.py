"""The commands whose photos are all in the cache already, beside another release."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import options, plantlit, show

COMMANDS = (["fit"], ["audit"], ["fit", "--folds", "5"])


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--against", type=Path, required=True, help="A checkout of the other release.")
    parser.add_argument("--set", default="seedlings", help="One with class folders.")
    parser.add_argument("--times", type=int, default=3, help="The releases take turns so often, for a median.")
    given, rows = parser.parse_args(), []

    def seconds(command: list[str], release: Path | None) -> float:
        with tempfile.TemporaryDirectory() as out:
            root = (given.data / given.set).absolute()
            return plantlit(*command, "--data.root", root, "--out", out, release=release).seconds

    for release in (None, given.against):
        seconds(["fit"], release)  # Fills its cache.
        seconds(["audit"], release)
    for command in COMMANDS:
        rounds = [[seconds(command, release) for release in (None, given.against)] for _ in range(given.times)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        rows.append((" ".join(command), f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"))
    show(("Command", "This release, seconds", "The other", "Ratio"), rows)


if __name__ == "__main__":
    main()
