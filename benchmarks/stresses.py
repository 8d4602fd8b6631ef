"""Several labels and grades: scores on coffee and on the apples, and what a grade adds to the time of a fit."""

import os
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import fitted, options, plantlit, show
from plantlit.pages.render import measures

FOUR = "--data.label_column=[miner, rust, phoma, cercospora]"
LABEL, GRADE = "--data.label_column=predominant_stress", "--data.grade_column=severity"
ASKED = {
    "severity": ["--data.label_column=severity", "--data.task=ordinal"],
    "stresses": [FOUR],
    "predominant": [LABEL],
    "predominant-and-severity": [LABEL, GRADE],
    "stresses-and-severity": [FOUR, GRADE],
    "apples": ["--data.task=multilabel"],
}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="*", choices=ASKED, default=ASKED)
    parser.add_argument("--model", default="probe")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--times", type=int, default=0, help="How often to time each fit.")
    given, rows = parser.parse_args(), []
    coffee, apples = (
        ["--data.root", given.data / root, "--data.labels", given.data / table]
        for root, table in (("coffee", "coffee/dataset.csv"), ("apple-field/train_images", "apple-field/train.csv"))
    )
    for name, seed in ((name, seed) for name in given.only for seed in given.seeds):
        settings = [*(apples if name == "apples" else coffee), *ASKED[name], "--model", given.model]
        test = fitted(given.out / "stresses" / f"{name}-{given.model}-{seed}", *settings, "--seed_everything", seed)[
            "test"
        ]
        right = "{:.1%} ({:.1%} to {:.1%}) of {}".format(test["accuracy"], *test["accuracy_interval"], test["n"])
        rows.append((name, seed, right, f"{test['macro_f1']:.1%}", "; ".join(f"{m.name} {m}" for m in measures(test))))
    show(("Asked", "Seed", "Exactly right", "Macro F1", "Others"), rows)
    if given.times:
        alone, both = (list(map(median, zip(*own, strict=True))) for own in zip(*timings(coffee, given), strict=True))
        rows = [
            (cache, f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}")
            for cache, a, b in zip(("empty", "full"), alone, both, strict=True)
        ]
        show(("Cache", "Label, seconds", "Label and grade", "Ratio"), rows)


def timings(coffee, given):
    """For the label alone and with the grade, in turn: a first fit, and a second."""

    def twice(*settings):
        with tempfile.TemporaryDirectory() as scratch:
            fit, env = ["fit", *coffee, *settings, "--model", given.model], os.environ | {"PLANTLIT_CACHE": scratch}
            return [plantlit(*fit, "--out", Path(scratch, out), env=env).seconds for out in ("first", "second")]

    return [(twice(LABEL), twice(LABEL, GRADE)) for _ in range(given.times)]


if __name__ == "__main__":
    main()
