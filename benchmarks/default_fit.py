"""The default fit on one set, from empty caches and again, beside another release."""

import os
import tempfile
from pathlib import Path

from benchmarks.harness import fitted, options, photos_of, plantlit, show, timed, with_interval

BUILD = """
import time
from plantlit import DEFAULT_BACKBONE, Backbone
from plantlit.features.quantised import int8_graph
from plantlit.features.record import Features
backbone = Backbone(DEFAULT_BACKBONE, Features.default(DEFAULT_BACKBONE).geometry.size, "blocks", pretrained=True)
start = time.perf_counter()
int8_graph(backbone)
print(f"{time.perf_counter() - start:.1f}", file=open("seconds", "w"))
"""


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--against", type=Path, help="A checkout of another release, to time in the same way.")
    parser.add_argument("--set", default="sugarcane", help="One with class folders.")
    given, rows = parser.parse_args(), []
    photos = [part.absolute() if isinstance(part, Path) else part for part in photos_of(given, given.set)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["PLANTLIT_CACHE"] = str(scratch / "cache")
        for name, release in {"this": None, **({"other": given.against} if given.against else {})}.items():
            cold, warm = (plantlit("fit", *photos, "--out", scratch / f"{name}{n}", release=release) for n in range(2))
            accuracy = with_interval(fitted(scratch / f"{name}0")["test"])
            rows.append((name, accuracy, f"{cold.seconds:.1f} s", f"{cold.gigabytes:.1f} GB", f"{warm.seconds:.1f} s"))
        show(("Release", "Test accuracy", "From empty caches", "Memory", "Again"), rows)
        timed("-c", BUILD, env={"PLANTLIT_CACHE": str(scratch / "empty")}, cwd=scratch)
        print(f"Of the first, {(scratch / 'seconds').read_text().strip()} s build the int8 graph, once for a machine.")


if __name__ == "__main__":
    main()
