"""Reproduces a paper's results and ablations. With --comparisons, also its table of other networks, for a GPU.

Arguments that aren't listed here go to every `plantlit fit`, as in --trainer.max_epochs 1.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from benchmarks.harness import (
    CONFIGS,
    PLAIN,
    fitted,
    known_leaves,
    options,
    photos_of,
    plantlit,
    read_rows,
    show,
    with_interval,
)
from plantlit.files import write_csv

Variants = Iterator[tuple[str, list[object]]]
RANDOM = ["--data.split", "random"]
TOMATO = "tomato_adaptive_fusion.yaml"
B0, DENSENET = "efficientnet_b0.ra_in1k", "densenet201.tv_in1k"
MOBILENET, RESNET = "mobilenetv2_100.ra_in1k", "resnet50.a1_in1k"
COMMONEST = {"Loose_Silky-bent", "Common_Chickweed", "Scentless_Mayweed"}
COMPARED = {
    "cnn_xgboost": ["alexnet", MOBILENET, RESNET, "resnet101.a1_in1k", "vgg16.tv_in1k", "vgg19.tv_in1k"],
    "adaptive_fusion": [
        "alexnet",
        "vgg16.tv_in1k",
        "inception_v3.tv_in1k",
        "googlenet",
        "densenet121.tv_in1k",
        "ghostnet_100.in1k",
    ],
}


def xeffda(given: argparse.Namespace) -> Variants:
    """Single members are scored within the ensemble's run, where each trains as if it were alone."""
    config, photos = ["--config", CONFIGS / "sugarcane_xeffda.yaml", *PLAIN], ["--data.root", given.data / "sugarcane"]
    for seed in range(3):
        yield f"random-{seed}", [*config, *photos, *RANDOM, "--seed_everything", seed]
    yield "fixed-split", config + photos_of(given, "sugarcane")
    changes = {
        "plain-elasticnet": ["--model.gamma", 0],
        "no-penalty": ["--model.gamma", 0, "--model.alpha", 0],
        "papers-rate": ["--model.learning_rate", 1e-3, "--data.batch_size", 32],
        "equal-votes": ["--model.vote_scale", 1],
        "four-views": ["--model.views", 4],
    }
    for name, change in changes.items():
        yield name, [*config, *photos, *RANDOM, *change]
    published = ["--config", CONFIGS / "as_published" / "sugarcane_xeffda.yaml", *PLAIN, *photos, *RANDOM]
    yield "as-published", [*published, "--model.members", json.dumps([B0, given.xception, DENSENET])]


def adaptive_fusion(given: argparse.Namespace) -> Variants:
    config, photos = ["--config", CONFIGS / TOMATO, *PLAIN], ["--data.root", given.data / "tomato", *RANDOM]
    yield "random", config + photos
    yield "by-leaf", config + photos_of(given, "tomato")
    yield "as-published", ["--config", CONFIGS / "as_published" / TOMATO, *PLAIN, *photos]


def ablation(given: argparse.Namespace) -> Variants:
    """The tomato paper's four steps, on a subset of the split by leaf."""
    config = ["--config", CONFIGS / TOMATO, *PLAIN]
    photos = ["--data.root", given.data / "tomato", "--data.labels", _subset(given)]
    switches = ("augment", "enhancement", "fusion")
    for step, name in enumerate(("resnet50", *switches)):
        yield name, config + photos + [f"--model.{switch}=false" for switch in switches[step:]]


def cnn_xgboost(given: argparse.Namespace) -> Variants:
    config = ["--config", CONFIGS / "cotton_cnn_xgboost.yaml", *photos_of(given, "cotton")]
    yield "convnext", config
    yield "no-weights", [*config, "--model.class_weights", "false"]
    yield "no-augmentation", [*config, "--data.augmentation", "[]"]
    yield "resnet50", [*config, "--model.backbone", RESNET]
    yield "mobilenetv2", [*config, "--model.backbone", MOBILENET]
    yield "own-cnn", ["--config", CONFIGS / "as_published" / "cotton_cnn_xgboost.yaml", *photos_of(given, "cotton")]


def small_cnn(given: argparse.Namespace) -> Variants:
    """The three commonest species stand in for the paper's three classes."""
    photos = ["--data", "photos", *photos_of(given, "seedlings"), *PLAIN]
    species = [folder.name for folder in (given.data / "seedlings" / "train").iterdir()]
    three = ["--data.label_map", json.dumps(dict.fromkeys(sorted(set(species) - COMMONEST)))]
    for prefix, folder in (("", CONFIGS), ("as-published-", CONFIGS / "as_published")):
        config = ["--config", folder / "cotton_boll_small_cnn.yaml", *photos]
        yield f"{prefix}twelve", config
        yield f"{prefix}three", config + three


def comparisons(given: argparse.Namespace) -> Variants:
    cotton = given.paper == "cnn_xgboost"
    photos = [*photos_of(given, "cotton" if cotton else "tomato"), "--data.val_share", 0.16 if cotton else 0.1]
    plain = ["--model", "finetune", "--model.frozen_stages", 0, "--xgboost", "false"]
    for name in COMPARED.get(given.paper, ()):
        yield f"finetune-{name}", [*photos, *plain, "--model.backbone", name]


def _subset(given: argparse.Namespace) -> Path:
    run, members = given.out / "tomato-split", defaultdict(list)
    fitted(run, "--data", "tomato", *photos_of(given, "tomato"))
    for row in read_rows(run / "split.csv"):
        members[row["label"], row["split"]].append(list(row.values()))
    sizes = {"train": given.subset, "val": given.subset // 4, "test": given.subset // 2}
    chosen = (random.Random(0).sample(rows, min(len(rows), sizes[split])) for (_, split), rows in members.items())
    write_csv(table := given.out / "tomato-subset.csv", ("path", "label", "split", "group"), chain(*chosen))
    return Path(table)


def main() -> None:
    papers = {paper.__name__: paper for paper in (xeffda, adaptive_fusion, ablation, cnn_xgboost, small_cnn)}
    parser = options(__doc__)
    parser.add_argument("paper", choices=papers)
    parser.add_argument("--only", nargs="+", help="Run only the rows with these names.")
    parser.add_argument("--comparisons", action="store_true")
    parser.add_argument("--xception", default="legacy_xception.tf_in1k", help="XEffDa's second member, as published.")
    parser.add_argument("--subset", type=int, default=60, help="Training photos per class, in the ablation.")
    given, extra = parser.parse_known_args()
    rows = []
    for name, arguments in [*papers[given.paper](given), *(comparisons(given) if given.comparisons else ())]:
        if given.only and name not in given.only:
            continue
        run = given.out / given.paper / name
        metrics = fitted(run, *arguments, *extra)
        rows.append(
            [name, len(metrics["history"]), f"{metrics['val']['accuracy']:.2%}", with_interval(metrics["test"])]
        )
        parts = metrics.get("members") or (metrics["heads"] if len(metrics["heads"]) > 1 else {})
        rows += [[f"- {part}", "", *(f"{s[k]['accuracy']:.2%}" for k in ("val", "test"))] for part, s in parts.items()]
        if name == "by-leaf":
            leaves = known_leaves()
            right = [r["label"] == r["true_label"] for r in read_rows(run / "predictions.csv") if r["path"] in leaves]
            rows.append(["- where the leaf is known", "", "", f"{sum(right) / len(right):.2%} of {len(right)}"])
        if given.paper == "ablation" and not (run / "explained").is_dir():
            one_each = {row["true_label"]: row["path"] for row in read_rows(run / "predictions.csv")}
            files = (given.data / "tomato" / path for path in one_each.values())
            plantlit("explain", run, *files, "--out", run / "explained")
    show(("Run", "Epochs", "Validation", "Test (95% interval)"), rows)


if __name__ == "__main__":
    main()
