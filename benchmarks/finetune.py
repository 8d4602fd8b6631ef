"""`finetune` on a few coffee leaves and on several backbones, beside a fixed recipe and the default method.

Arguments that aren't listed here go to every `plantlit fit`, as in --data.image_size 112.
"""

import random

from benchmarks.harness import PLAIN, fitted, options, read_rows, settings_of, show, write_labels

BACKBONES = (
    "resnet18.a1_in1k",
    "efficientnet_b0.ra_in1k",
    "vit_small_patch14_dinov2.lvd142m",
    "convnext_tiny.fb_in22k",
)
RECIPES = {
    "defaults": ["--model", "finetune"],
    "fixed": ["--model", "finetune", "--model.learning_rate", 2e-4, "--trainer.max_epochs", 12],
    "probe": ["--model", "probe"],
}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--backbones", nargs="+", default=BACKBONES)
    parser.add_argument("--photos", type=int, default=64, help="To train on. A third as many validate.")
    given, extra = parser.parse_known_args()
    settings, folder = settings_of(given, "coffee"), given.out / "finetune" / str(given.photos)
    fitted(whole := given.out / "sets" / "coffee-0", *(f"--data.{key}={value}" for key, value in settings.items()))
    rows = [(row["path"], row["label"], row["split"]) for row in read_rows(whole / "split.csv")]
    random.Random(0).shuffle(rows)
    sizes = {"train": given.photos, "val": given.photos // 3, "test": None}
    few = [row for split, size in sizes.items() for row in [row for row in rows if row[2] == split][:size]]
    data = ["--data.root", settings["root"], "--data.labels", write_labels(folder / "photos.csv", few), *extra]
    data += ["--data.split", "random", *PLAIN]

    def accuracy(backbone: str, recipe: str) -> str:
        test = fitted(folder / f"{backbone}-{recipe}", *data, *RECIPES[recipe], "--model.backbone", backbone)["test"]
        return f"{test['accuracy']:.1%} of {test['n']}"

    show(("Backbone", *RECIPES), ([name, *(accuracy(name, own) for own in RECIPES)] for name in given.backbones))


if __name__ == "__main__":
    main()
