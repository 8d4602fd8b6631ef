"""The small CNN as published, on seedlings and in fp32, beside a plain torch script of the same recipe and split."""

import tempfile
import time
from itertools import islice
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, RandomSampler
from torchvision.transforms import v2

from benchmarks.harness import CONFIGS, PLAIN, fitted, options, read_rows, show


def plain(root: Path, split: list[dict[str, str]], epochs: int, steps: int, seed: int) -> float:
    """The test accuracy of the epoch that did best on validation."""
    torch.manual_seed(seed)
    classes = sorted({row["label"] for row in split})
    parts = {name: [] for name in ("train", "val", "test")}
    for row in split:
        photo = Image.open(root / row["path"]).convert("RGB")
        photo = v2.functional.center_crop(photo, round(min(photo.size) * 2400 / 2448)).resize((150, 150))
        parts[row["split"]].append((v2.functional.pil_to_tensor(photo), classes.index(row["label"])))
    layers = []
    for before, after in ((3, 32), (32, 64), (64, 128), (128, 128)):
        layers += [nn.Conv2d(before, after, 3), nn.ReLU(), nn.MaxPool2d(2)]
    top = [nn.Flatten(), nn.Dropout(0.5), nn.Linear(7 * 7 * 128, 128), nn.ReLU(), nn.Linear(128, len(classes))]
    network = nn.Sequential(*layers, *top)
    for name, weight in network.named_parameters():
        (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(weight)
    optimizer = torch.optim.RMSprop(network.parameters(), 5e-5, alpha=0.9, eps=1e-7)
    batches = iter(
        DataLoader(parts["train"], 50, sampler=RandomSampler(parts["train"], num_samples=50 * steps * epochs))
    )

    @torch.no_grad()
    def accuracy(part: str) -> float:
        hits = (network.eval()(pixels / 255).argmax(1) == labels for pixels, labels in DataLoader(parts[part], 50))
        return float(torch.cat(list(hits)).float().mean())

    scores = []
    for _ in range(epochs):
        for pixels, labels in islice(batches, steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network.train()(augmented(pixels / 255)), labels).backward()
            optimizer.step()
        scores.append((accuracy("val"), accuracy("test")))
    return max(scores, key=lambda pair: pair[0])[1]


def augmented(pixels: torch.Tensor) -> torch.Tensor:
    """Turns by 40 degrees, zooms and shifts by a fifth, flips, and fills with the nearest pixel."""
    angle, wide, tall, across, down, coin = 2 * torch.rand(6, len(pixels)) - 1
    cos, sin = (angle * 40).deg2rad().cos(), (angle * 40).deg2rad().sin()
    wide, tall = (1 + wide / 5) * coin.sign(), 1 + tall / 5
    warp = torch.stack([cos * wide, -sin * tall, across * 0.4, sin * wide, cos * tall, down * 0.4], 1).view(-1, 2, 3)
    grid = nn.functional.affine_grid(warp, list(pixels.shape), align_corners=False)
    return nn.functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100, help="Per epoch.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    root, config = given.data / "seedlings", CONFIGS / "as_published" / "cotton_boll_small_cnn.yaml"
    settings = ["--config", config, "--data", "photos", "--data.root", root, "--trainer.precision", 32, *PLAIN]
    settings += ["--trainer.max_epochs", given.epochs, "--model.steps_per_epoch", given.steps]
    rows = []
    for seed in given.seeds:
        with tempfile.TemporaryDirectory() as name:
            start = time.perf_counter()
            ours = fitted(Path(name), *settings, "--seed_everything", seed)["test"]["accuracy"]
            middle = time.perf_counter()
            theirs = plain(root, read_rows(Path(name, "split.csv")), given.epochs, given.steps, seed)
        times = (f"{seconds:.0f} s" for seconds in (middle - start, time.perf_counter() - middle))
        rows.append((seed, f"{ours:.1%}", f"{theirs:.1%}", *times))
    show(("Seed", "plantlit's test accuracy", "The plain script's", "plantlit's time", "The plain script's"), rows)


if __name__ == "__main__":
    main()
