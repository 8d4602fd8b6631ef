"""`predict` from JPEG files beside a plain timm loop on the same network, and on one photo as a whole process.

Both use a GPU if there is one. Holding torch to AVX2 doesn't hold ONNX Runtime to it, so time on a CPU of that kind.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import timm
import torch
from PIL import Image

from benchmarks.harness import enlarged, plantlit, show, timed
from plantlit import load
from plantlit.features.engine import Engine
from plantlit.inference.inputs import photo_files
from plantlit.inference.saved import load_model


def plain_loop(name: str):
    network = timm.create_model(name, pretrained=True, num_classes=0).eval().to(device := Engine.on().device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    @torch.inference_mode()
    def predict(files: list[Path]) -> None:
        for start in range(0, len(files), 16):
            batch = torch.stack([transform(Image.open(file).convert("RGB")) for file in files[start : start + 16]])
            network(batch.to(device)).cpu()

    return predict


def rate(predict, files: list[Path]) -> float:
    predict(files[: max(16, len(files) // 8)])
    start = time.perf_counter()
    predict(files)
    return len(files) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="A finished run of the probe.")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--sample", type=int, default=192)
    parser.add_argument("--large", type=int, default=40, help="How many of them to enlarge.")
    given = parser.parse_args()
    files = random.Random(0).sample(list(photo_files(given.photos)), given.sample)
    with tempfile.TemporaryDirectory() as scratch:
        large = enlarged(files[: given.large], Path(scratch))
        sets = {"as they are": files, "12 megapixels": large}
        plain = plain_loop(load_model(given.run).network.backbones()[0].name)
        theirs = [rate(plain, photos) for photos in sets.values()]
        ours = [rate(load(given.run).predict, photos) for photos in sets.values()]
    rows = ((name, f"{a:.1f}", f"{b:.1f}", f"{a / b:.1f}") for name, a, b in zip(sets, ours, theirs, strict=True))
    show(("Photos", "plantlit, a second", "Plain loop", "Ratio"), rows)
    one = min(plantlit("predict", given.run, files[0]).seconds for _ in range(3))
    imports = min(timed("-c", "import torch, timm").seconds for _ in range(3))
    print(f"One photo, as a process: {one:.2f} s, {one / imports:.2f} times `import torch, timm` (best of three each).")


if __name__ == "__main__":
    main()
