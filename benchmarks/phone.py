"""The app in Chromium, on one thread: its size, its time, its memory, and whether it answers as `predict` does.

Of a run's test photos, one in five is saved sideways, and one in five sideways at 12 megapixels.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from benchmarks.harness import plantlit, read_rows, show
from plantlit import load

ANSWERS = """async () => {
  const { all } = await (await import("./records.js")).Records.open();
  return all.map(({ answer }) => [answer.labels.join("|"), answer.status]);
}"""


def varied(file: Path, number: int, folder: Path) -> Path:
    if number % 5 > 1:
        return file
    photo, exif = ImageOps.exif_transpose(Image.open(file)).convert("RGB"), Image.Exif()
    exif[0x0112], scale = 6, (12e6 / photo.width / photo.height) ** 0.5 if number % 5 else 1
    photo = photo.resize((round(scale * photo.width), round(scale * photo.height))).transpose(Image.Transpose.ROTATE_90)
    photo.save(target := folder / f"{number}.jpg", quality=92, exif=exif)
    return target


def seconds_for(page, file: Path) -> float:
    page.evaluate("document.getElementById('answers').replaceChildren()")
    start = time.perf_counter()
    page.set_input_files("#files", file)
    page.evaluate(
        "async () => { while (!document.querySelector('article')) await new Promise(requestAnimationFrame); }"
    )
    return time.perf_counter() - start


def megabytes() -> float:
    """Of Chromium's largest process."""
    return max(map(int, subprocess.check_output(["ps", "-C", "chromium", "-o", "rss="]).split())) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("photos", type=Path, help="Its --data.root.")
    parser.add_argument("--runtime", type=Path, default=Path("node_modules/onnxruntime-web"))
    given = parser.parse_args()
    tested = read_rows(given.run / "predictions.csv")
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        app, onnx = Path(name, "app"), Path(name, "model.onnx")
        files = [varied(given.photos / row["path"], number, Path(name)) for number, row in enumerate(tested)]
        ours = load(given.run).predict(files)
        exports = ([onnx], [app, "--format=app", "--runtime", given.runtime])
        costs = [
            [plantlit("export", given.run, "--overwrite=true", "--out", *more).seconds for _ in range(5)]
            for more in exports
        ]
        sizes = [onnx.stat().st_size, sum(file.stat().st_size for file in app.rglob("*.*"))]
        rows = [
            (what, f"{size / 1e6:.1f} MB", f"{np.median(cost):.1f} s ({min(cost):.1f} to {max(cost):.1f})")
            for what, size, cost in zip(("ONNX", "App"), sizes, costs, strict=True)
        ]
        show(("Export", "Size", "Median of five times"), rows)
        command = [sys.executable, "-m", "plantlit", "preview", app, "--port=0", "--browser=false"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page = playwright.chromium.launch_persistent_context(
                    Path(name, "profile"), executable_path=shutil.which("chromium")
                ).new_page()
                page.goto(server.stdout.readline().split()[-1])
                page.get_by_text("Ready,").wait_for()
                for file in files:
                    seconds_for(page, file)
                labels, statuses = np.transpose(page.evaluate(ANSWERS))
                times, memory = np.transpose(
                    [(seconds_for(page, file), megabytes()) for file in islice(cycle(files[1::5]), 200)]
                )
            finally:
                server.kill()
    true, said = np.array([row["true_label"] for row in tested]), np.array([one.label for one in ours])
    shares = [labels == said, statuses == [one.status for one in ours], labels == true, said == true]
    show(
        ("Photos", "Same label", "Same status", "Right in the app", "By predict"),
        [(len(files), *(f"{s.mean():.1%}" for s in shares))],
    )
    row = [
        f"{np.median(times):.2f} s",
        f"{times.max():.2f} s",
        ", ".join(f"{np.median(part):.0f}" for part in np.split(memory, 5)),
    ]
    show(("12 megapixels: median", "Most", "Megabytes, in each 40 of 200"), [row])


if __name__ == "__main__":
    main()
