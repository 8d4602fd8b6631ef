"""A model on another farm: what is `ok` there, and what a few labels do. True labels stand in for the person.

For each seed, half of the new farm's groups of repeat shots may be labelled, and the other half are scored.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import plantlit
from benchmarks.harness import fitted, opened, options, read_rows, show, write_labels
from plantlit.data.photos.pixels import with_digests
from plantlit.data.prepare import survey
from plantlit.evaluation.scoring import Answers
from plantlit.features.store import EmbeddingStore
from plantlit.labelling import start

APPLES = {"black_rot": "frog_eye_leaf_spot", "cedar_apple_rust": "rust"}


def pairs(given):
    """For each: the run at home, the other farm's data settings, and how many labels it gets."""
    fitted(cane := given.out / "sets" / "sugarcane-0", "--data.root", given.data / "sugarcane")
    yield "sugarcane-2", cane, {"root": given.data / "sugarcane-2", "label_map": {"RedRust": "Rust"}}, 15
    fitted(
        lab := given.out / "apple-lab",
        "--data.root",
        given.data / "apple-lab",
        f"--data.label_map={json.dumps(APPLES)}",
    )
    four = {"healthy", "scab", *APPLES.values()}
    rows = [(row["image"], row["labels"]) for row in read_rows(given.data / "apple-field/train.csv")]
    table = write_labels(given.out / "apple-four.csv", [row for row in rows[:3000] if row[1] in four])
    yield "apple-field", lab, {"root": given.data / "apple-field/train_images", "labels": table}, 80


def linked(root: Path, photos, folder: Path) -> dict[str, str]:
    """Puts them in a folder of their own, under names that tell nothing. Returns each name's label."""
    folder.mkdir(parents=True)
    labels = {}
    for number, photo in enumerate(photos):
        (folder / (name := f"{number}{Path(photo.file).suffix}")).symlink_to((root / photo.file).absolute())
        labels[name] = photo.label
    return labels


def on_the_page(folder: Path, truth: dict[str, str], table: Path, count: int, run=None, every: int = 3) -> None:
    """Answers the page's queue, random photos and all. The head is refitted after `every` so many labels."""
    with start.opened(folder, table, run, classes=sorted(set(truth.values()))) as session:
        for number in range(count):
            if number % every == 0:
                session.think(photos=len(truth))
            shown = session.state()["queue"][0]
            session.label([shown["id"]], [truth[shown["name"]]], None)


def suggested(folder: Path, truth: dict[str, str], table: Path, count: int, run=None, every: int | None = None) -> None:
    """`--suggest`, in rounds of `every` photos."""
    with start.opened(folder, table, run) as session:
        for _ in range(count // (every or count)):
            session.table.update(
                {p: {"label": truth[p], "chosen_by": "model"} for p in session.suggest(every or count)}
            )


def accuracy(run, folder: Path, truth: dict[str, str]) -> float:
    model = plantlit.load(run).model  # The embeddings come from the cache, which `predict` doesn't use.
    listing = plantlit.DataModule(folder, write_labels(folder.with_suffix(".csv"), list(truth.items()))).listing
    photos = with_digests(listing).photos
    rows = EmbeddingStore(folder, model.engine()).embed(model.card.features, photos, model.parts)
    return float(
        np.mean(
            [p.label == said.label for p, said in zip(photos, Answers.of(model, photos, rows).predictions, strict=True)]
        )
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    given, statuses, rows = parser.parse_args(), [], []
    for name, run, settings, count in pairs(given):
        farm = survey(*opened(**settings)).grouped
        photos, groups = [photo for photo in farm.photos if photo.counts], sorted({p.group for p in farm.photos})
        said = plantlit.load(run).predict([farm.root / photo.file for photo in photos])
        wrong = np.array([one.label != photo.label for one, photo in zip(said, photos, strict=True)])
        ok, unfamiliar = (np.array([one.status == status for one in said]) for status in ("ok", "unfamiliar"))
        statuses.append((name, len(photos), *(f"{share.mean():.1%}" for share in (~wrong, unfamiliar, ok & wrong))))
        ways = {"on the page": on_the_page, "suggested at once": suggested}
        found = {way: [] for way in ways}
        for seed, way in ((seed, way) for seed in range(given.seeds) for way in ways):
            pool = set(np.random.default_rng(seed).permutation(groups)[: len(groups) // 2])
            with tempfile.TemporaryDirectory() as scratch:
                new, held, table, out = (Path(scratch, part) for part in ("new", "held", "labels.csv", "run"))
                ways[way](new, linked(farm.root, [p for p in photos if p.group in pool], new), table, count, run)
                home = plantlit.fit(new, labels=table, from_=run, out=out, xgboost=False).metrics["update"]["rows"][0]
                there = accuracy(out, held, linked(farm.root, [p for p in photos if p.group not in pool], held))
            found[way].append((there, home["after"]["accuracy"] - home["before"]["accuracy"]))
        for way, own in found.items():
            there, home = np.transpose(own)
            rows.append(
                (
                    name,
                    f"{count}, {way}",
                    f"{there.mean():.1%}",
                    f"{there.min():.1%} to {there.max():.1%}",
                    f"{100 * home.mean():+.2f}",
                )
            )
    show(("With no labels", "Photos", "Right", "Unfamiliar", "Ok and wrong"), statuses)
    show(("Farm", "Labels", "Right there", "Over the seeds", "Points at home"), rows)


if __name__ == "__main__":
    main()
