"""Times every command, and the Python API, as whole processes on a few 12-megapixel photos and on a whole set."""

import argparse
import os
import random
import tempfile
from pathlib import Path

from benchmarks.harness import enlarged, plantlit, show, timed
from plantlit.inference.inputs import photo_files

EXPLAINED = 50
API_FIT = "import sys, plantlit; plantlit.fit(sys.argv[1], out=sys.argv[2])"
API_PREDICT = "import sys, plantlit; plantlit.load(sys.argv[1]).predict(sys.argv[2:])"


def seconds(root: Path, files: list[Path], out: Path) -> dict[str, float]:
    os.environ["PLANTLIT_CACHE"] = str(out / "cache")
    photos, run = ("--data.root", root), out / "run"
    few = random.Random(0).sample(files, EXPLAINED)
    costs = {
        "`fit`, from empty caches": plantlit("fit", *photos, "--out", run),
        "`fit`, again": plantlit("fit", *photos, "--out", out / "again"),
        "`fit --folds 5`": plantlit("fit", *photos, "--folds", 5, "--out", out / "folds"),
        "`audit`": plantlit("audit", *photos, "--out", out / "audit"),
        "`test`, on the run's own photos": plantlit("test", run, "--out", out / "test"),
        "`predict`, on all": plantlit("predict", run, root, "--out", out / "labels.csv"),
        f"`explain`, on {EXPLAINED}": plantlit("explain", run, *few, "--out", out / "explained"),
        "`compare`, two runs": plantlit("compare", run, out / "again"),
        "`export`": plantlit("export", run, "--out", out / "model.onnx"),
        "`plugins`": plantlit("plugins"),
        "`new-crop`": plantlit("new-crop", "cassava", "--out", out / "cassava"),
        "Python: `fit`, from empty caches": timed(
            "-c", API_FIT, root, out / "api", env={"PLANTLIT_CACHE": f"{out}/other"}
        ),
        f"Python: load, and predict {EXPLAINED}": timed("-c", API_PREDICT, run, *few),
    }
    return {name: cost.seconds for name, cost in costs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="Class folders, perhaps below split folders.")
    parser.add_argument("--few", type=int, default=120)
    given = parser.parse_args()
    files = list(photo_files(given.photos))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        large = enlarged(random.Random(0).sample(files, given.few), scratch / "photos")
        small = seconds(scratch / "photos", large, scratch / "few")
        whole = seconds(given.photos, files, scratch / "all")
    header = ("Seconds", f"{len(large)} photos of 12 megapixels", f"{len(files):,} as they are")
    show(header, ((name, f"{small[name]:.1f}", f"{whole[name]:.1f}") for name in small))


if __name__ == "__main__":
    main()
