"""Labels that plantlit chooses, beside twice as many at random. True labels stand in for the person.

For each seed, the default split's test photos are scored, and the rest may be labelled.
"""

import tempfile
from pathlib import Path

import numpy as np

import plantlit
from benchmarks.farm import accuracy, linked, on_the_page, suggested
from benchmarks.harness import opened, options, settings_of, show, write_labels
from plantlit.data.prepare import survey
from plantlit.data.splits import split_apart


def at_random(folder: Path, truth: dict[str, str], table: Path, count: int, every: int) -> None:
    write_labels(table, [(name, truth[name]) for name in np.random.default_rng(0).permutation(list(truth))[:count]])


WAYS = {
    "400 at random": (at_random, 400),
    "200 at random": (at_random, 200),
    "200 on the page": (on_the_page, 200),
    "200 suggested": (suggested, 200),
}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--every", type=int, default=10, help="Labels between two refits of the head.")
    given, rows = parser.parse_args(), []
    for name in ("sugarcane", "coffee", "cotton"):
        grouped, found = survey(*opened(**settings_of(given, name))).grouped, []
        for seed in range(given.seeds):
            split = split_apart(grouped, 0.2, 0.2, seed)
            with tempfile.TemporaryDirectory() as scratch:
                pool, held = Path(scratch, "pool"), Path(scratch, "held")
                truth = linked(split.root, [p for p in split.photos if p.split != "test" and p.counts], pool)
                tested = linked(split.root, split.part("test"), held)
                for number, (choose, count) in enumerate(WAYS.values()):
                    choose(pool, truth, table := Path(scratch, f"{number}.csv"), count, every=given.every)
                    run = plantlit.fit(pool, labels=table, test_share=0, xgboost=False, out=table.with_suffix(""))
                    found.append(accuracy(run, held, tested))
        rows.append((name, *(f"{share:.1%}" for share in np.reshape(found, (given.seeds, -1)).mean(0))))
    show(("Set", *WAYS), rows)


if __name__ == "__main__":
    main()
