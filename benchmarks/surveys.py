"""How often a survey's 95% intervals hold the true share, and how wide they are.

A plot draws its photos from held-out ones. One class has a share from 1% to 90%, and the others a random mix. At home
the model is that of each seed's default fit; on the apples it is the laboratory's, with 50 photos checked.
"""

from dataclasses import replace

import numpy as np

import plantlit
from benchmarks.farm import pairs
from benchmarks.harness import fitted, options, read_rows, settings_of, show
from plantlit import Photo, Prediction
from plantlit.evaluation.survey import Surveyed, survey_of
from plantlit.inference.saved import load_model
from plantlit.tasks.intervals import wilson

SHARES = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)


def trials(card, answers, seed: int, size: int, checked: int):
    """For each plot: whether our interval holds, its width, and whether the plain count's does."""
    random, classes = np.random.default_rng(seed), card.task.classes
    of_class = [[said for true, said in answers if true == name] for name in classes]
    for at, share in ((at, share) for at in range(len(classes)) for share in SHARES for _ in range(3)):
        mix = np.insert((1 - share) * random.dirichlet(np.ones(len(classes) - 1)), at, share)
        photos = [
            Surveyed(
                replace(of_class[true][random.integers(len(of_class[true]))], path=f"{n}"),
                n,
                None,
                Photo("", classes[true]) if n < checked else None,
            )
            for n, true in enumerate(random.choice(len(classes), size, p=mix))
        ]
        row = next(row for row in survey_of(card, photos).rows if row.name == classes[at])
        low, high = wilson(row.count / row.total, row.total)
        if row.share is not None:
            yield row.low <= share <= row.high, row.high - row.low, low <= share <= high, high - low


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    given, cases = parser.parse_args(), {}
    for name, seed in ((name, seed) for name in ("sugarcane", "cotton", "coffee") for seed in range(given.seeds)):
        data = [f"--data.{key}={value}" for key, value in settings_of(given, name).items()]
        fitted(run := given.out / "sets" / f"{name}-{seed}", *data, "--seed_everything", seed)
        answers = [
            (r["true_label"], Prediction("", r["label"], 1, r["status"], {}))
            for r in read_rows(run / "predictions.csv")
        ]
        cases.setdefault((f"{name}, at home", 0), []).append((load_model(run).card, answers))
    _, run, settings, _ = list(pairs(given))[1]
    table, predictor = read_rows(settings["labels"]), plantlit.load(run)
    said = predictor.predict([settings["root"] / row["path"] for row in table])
    answers = list(zip((row["label"] for row in table), said, strict=True))
    cases["apple-field, 50 checked", 50] = [(predictor.model.card, answers)] * given.seeds
    rows = []
    for ((name, checked), own), size in ((case, size) for case in cases.items() for size in (100, 400)):
        found = [trial for seed, case in enumerate(own) for trial in trials(*case, seed, size, checked)]
        rows.append((name, size, len(found), *(f"{value:.1%}" for value in np.mean(found, 0))))
    show(("Where", "Photos", "Plots", "Hold the truth", "Mean width", "A plain count's hold it", "Their width"), rows)


if __name__ == "__main__":
    main()
