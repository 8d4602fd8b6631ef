"""How many test photos change sides when a set grows by 1%, or its embeddings round differently."""

from dataclasses import replace

import numpy as np

from benchmarks.harness import SETS, opened, options, settings_of, show
from plantlit.data.prepare import survey
from plantlit.data.splits import split_apart

SEEDS = range(5)


def sides(hashed, embed) -> list[dict[str, str]]:
    grouped = survey(hashed, embed).grouped
    return [{photo.path: photo.split for photo in split_apart(grouped, 0.2, 0.2, seed).photos} for seed in SEEDS]


def moved(before: list[dict[str, str]], after: list[dict[str, str]]) -> list[float]:
    """For each seed, the share of the test photos that are now learnt from."""
    return [
        np.mean([now.get(path, "test") != "test" for path, side in then.items() if side == "test"])
        for then, now in zip(before, after, strict=True)
    ]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=SETS, default=("sugarcane", "cotton", "coffee", "deepweeds"))
    parser.add_argument("--draws", type=int, default=6)
    given, rows, random = parser.parse_args(), [], np.random.default_rng(0)
    for name in given.only:
        (hashed, embed), grown = opened(**settings_of(given, name)), []
        whole = sides(hashed, embed)
        for _ in range(given.draws):
            kept = np.sort(random.permutation(len(hashed.photos))[len(hashed.photos) // 100 :])
            fewer = replace(hashed, photos=tuple(hashed.photos[index] for index in kept))
            grown += moved(sides(fewer, embed), whole)

        def rounded(photos, embed=embed):
            rows = embed(photos)
            return (rows * (1 + 2**-8 * random.uniform(-1, 1, rows.shape))).astype(np.float16)

        rounding = moved(whole, sides(hashed, rounded))
        rows.append((name, f"{np.mean(grown):.2%}", f"{max(grown):.2%}", f"{max(rounding):.2%}"))
    show(("Set", "Grown by 1%: mean", "most", "Rounded as in bf16: most"), rows)


if __name__ == "__main__":
    main()
