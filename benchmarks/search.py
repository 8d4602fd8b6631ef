"""XEffDa's search on cached embeddings, against the same trials with the backbone in the loop.

One epoch with the backbone is timed, on our own fast path, and scaled by the epochs that the trials ran.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.harness import CONFIGS, options, plantlit, read_rows, show
from benchmarks.papers import RANDOM
from plantlit import Backbone, DataModule
from plantlit.data.photos.augment import Augmenter
from plantlit.data.photos.pixels import PixelCache
from plantlit.features.engine import Engine
from plantlit.machine import ALONE, keep_freed_memory
from plantlit_plugins.methods.xeffda.module import XEffDa


def epoch_with_backbone(data: DataModule, member: str) -> float:
    """Seconds to augment and embed the training photos, and to embed the validation ones. The top isn't counted."""
    pixels, augment = PixelCache(data.root, data.input.geometry), Augmenter(data.input.augmentation, 224)
    forward = Engine.on().load([Backbone(member, 224, "stages")])
    start = time.perf_counter()
    list(forward(data.manifest.part("train"), lambda photo: augment(pixels[photo], 0)))
    list(forward(data.manifest.part("val"), lambda photo: pixels[photo]))
    return time.perf_counter() - start


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--trials", type=int, default=30)
    given = parser.parse_args()
    method, root = XEffDa(), given.data / "sugarcane"
    members = method.names
    data = DataModule(root, split="random")
    data.serve(method.input)
    keep_freed_memory()
    data.feed.warm(ALONE)
    with tempfile.TemporaryDirectory() as scratch:
        settings = ["--config", CONFIGS / "sugarcane_xeffda.yaml", "--data.root", root, *RANDOM, "--xgboost", "false"]
        cost = plantlit("tune", *settings, "--trials", given.trials, "--out", scratch)
        trials = read_rows(Path(scratch, "trials.csv"))
    epochs, seconds, rows = Counter[str](), {member: epoch_with_backbone(data, member) for member in members}, []
    for member in members:
        own = [trial for trial in trials if trial["search"] == member and not trial["error"]]
        epochs[member] = sum(int(trial["epochs"]) for trial in own)
        scores = [float(trial["val_accuracy"]) for trial in own]
        rows.append((member, epochs[member], f"{seconds[member]:.1f} s", f"{scores[0]:.2%}", f"{max(scores):.2%}"))
    show(("Member", "Epochs", "An epoch with the backbone", "Validation, the config's settings", "Winner"), rows)
    looped, filling = sum(epochs[m] * seconds[m] for m in members), data.input.views * sum(seconds.values())
    print(f"With the backbone in the loop: {looped:.0f} s. The whole `tune` command: {cost.seconds:.0f} s.")
    print(f"That is {looped / cost.seconds:.0f} times faster; {looped / (cost.seconds + filling):.0f} times with the")
    print(f"{filling:.0f} s that filling the cache takes at the same rate.")


if __name__ == "__main__":
    main()
