"""How long the labelling page takes from a key to the next photo, and an update beside a repeated fit.

The page runs in Chromium on links to 20,000 apples, while its server goes on embedding them.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.harness import enlarged, options, plantlit, show
from plantlit.inference.inputs import photo_files

NEXT = """async (key) => {
  const photo = document.getElementById("photo"), before = photo.src, start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  while (photo.src === before || photo.hidden) await new Promise(requestAnimationFrame);
  await photo.decode();
  return performance.now() - start;
}"""


def page_times(folder: Path, table: Path, presses: int) -> list[str]:
    command = [
        sys.executable,
        "-m",
        "plantlit",
        "label",
        folder,
        "--out",
        table,
        "--classes=[a,b,c]",
        "--browser=false",
    ]
    start, times = time.perf_counter(), []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(server.stdout.readline().split()[-1])
            page.locator("#photo").wait_for(timeout=600_000)
            first = time.perf_counter() - start
            for key in islice(cycle("123"), presses):
                time.sleep(0.7)
                times.append(page.evaluate(NEXT, key))
        finally:
            server.kill()
    return [f"{first:.0f} s", *(f"{value:.0f} ms" for value in np.percentile(times, [50, 95, 100]))]


def main() -> None:
    given = options(__doc__).parse_args()
    apples = list(photo_files(given.data / "apple-field" / "train_images"))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "many").mkdir()
        for number, file in enumerate(islice(cycle(apples), 20_000)):
            (scratch / "many" / f"{number}.jpg").symlink_to(file.absolute())
        enlarged(apples[:300], scratch / "large")
        sets = {"20,000 of 256 pixels": "many", "300 of 12 megapixels": "large"}
        rows = [(name, *page_times(scratch / own, scratch / f"{own}.csv", 60)) for name, own in sets.items()]
        show(("Photos", "To the first", "Key to photo: median", "95%", "Most"), rows)
        fit, times = ["fit", "--data.root", given.data / "sugarcane", "--out"], []
        plantlit(*fit, scratch / "first")
        for turn in range(3):
            for file in list(photo_files(given.data / "sugarcane-2"))[turn::4][:50]:
                (target := scratch / f"new-{turn}" / file.parent.name.replace("RedRust", "Rust")).mkdir(
                    parents=True, exist_ok=True
                )
                Image.open(file).convert("RGB").save(
                    target / f"{file.stem}.jpg", comment=name
                )  # So that no cache has it.
            update = ["fit", "--from", scratch / "first", "--data.root", scratch / f"new-{turn}", "--out"]
            times.append(
                [plantlit(*command, scratch / f"{turn}-{at}").seconds for at, command in enumerate((fit, update))]
            )
    again, update = map(median, zip(*times, strict=True))
    show(
        ("A repeated fit", "An update with 50 photos", "Ratio"),
        [(f"{again:.1f} s", f"{update:.1f} s", f"{update / again:.2f}")],
    )


if __name__ == "__main__":
    main()
