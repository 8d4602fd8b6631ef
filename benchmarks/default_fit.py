"""The default fit on sugarcane, from empty caches and again, beside a bare bf16 forward pass over the same photos."""

import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import timm
import torch

from benchmarks.harness import fitted, options, photos_of, plantlit, read_rows, show, timed, with_interval
from plantlit import DEFAULT_BACKBONE
from plantlit.cli.main import run
from plantlit.machine import keep_freed_memory
from plantlit.run import results

ENTRIES = "*/*/*/*"  # Shelf, recipe, first letter, key.


@torch.inference_mode()
def bare_forward(photos: int) -> float:
    """Seconds, with no start-up and no decoding, and with the allocator set as ours is."""
    keep_freed_memory()
    network = timm.create_model(DEFAULT_BACKBONE, num_classes=0).eval().to(memory_format=torch.channels_last)
    batch = torch.randn(16, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        network(batch)
        start = time.perf_counter()
        for done in range(0, photos, len(batch)):
            network(batch[: photos - done])
    return time.perf_counter() - start


def report_seconds(folder: Path) -> float:
    write, spent = results.write_report, []

    def timing(*arguments):
        start = time.perf_counter()
        write(*arguments)
        spent.append(time.perf_counter() - start)

    (folder / "report.html").unlink()
    with patch.object(results, "write_report", timing):
        run(["fit", "--resume", str(folder)])
    return spent[0]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--against", type=Path, help="A checkout of another release, to time in the same way.")
    given = parser.parse_args()
    photos = [part.absolute() if isinstance(part, Path) else part for part in photos_of(given, "sugarcane")]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["PLANTLIT_CACHE"] = str(cache := scratch / "cache")
        cold = plantlit("fit", *photos, "--out", scratch / "cold")
        entries = {file: file.stat().st_ino for file in cache.glob(ENTRIES)}
        warm = plantlit("fit", *photos, "--out", scratch / "warm")
        written = sum(entries.get(file) != file.stat().st_ino for file in cache.glob(ENTRIES))
        count = len(read_rows(scratch / "cold" / "split.csv"))
        bare, report = bare_forward(count), report_seconds(scratch / "warm")
        rows = [
            ("Test accuracy", with_interval(fitted(scratch / "cold")["test"])),
            ("From empty caches", f"{cold.seconds:.1f} s, {cold.gigabytes:.1f} GB"),
            (
                f"Bare forward pass over {count} photos",
                f"{bare:.1f} s; the fit takes {cold.seconds / bare:.2f} times that",
            ),
            ("Again", f"{warm.seconds:.1f} s, {written} cache entries written"),
            ("The report", f"{report:.1f} s, {report / cold.seconds:.0%} of the first fit"),
        ]
        if given.against:
            other = [
                timed(
                    "-m",
                    "plantlit",
                    "fit",
                    *photos,
                    "--out",
                    scratch / name,
                    env={"PLANTLIT_CACHE": f"{cache}-other", "PYTHONPATH": str(given.against.absolute())},
                    cwd=given.against,
                )
                for name in ("other-cold", "other-warm")
            ]
            rows.append(
                (
                    "The other release",
                    "{:.1f} s from empty caches, {:.1f} s again".format(*(cost.seconds for cost in other)),
                )
            )
    show(("Measure", "Figure"), rows)


if __name__ == "__main__":
    main()
