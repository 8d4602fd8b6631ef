"""Fits public sets as they are published, on three seeds, and looks at the groups of the first."""

from collections import Counter, defaultdict
from math import comb

from benchmarks.harness import SETS, fitted, known_leaves, options, read_rows, settings_of, show, with_interval


def pairs(keys) -> int:
    return sum(comb(count, 2) for count in Counter(keys).values())


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    given, rows = parser.parse_args(), []
    for name in given.only:
        data = [f"--data.{key}={value}" for key, value in settings_of(given, name).items()]
        metrics = fitted(run := given.out / "sets" / f"{name}-0", *data)
        groups = Counter({row["path"].partition("#")[0]: row["group"] for row in read_rows(run / "split.csv")}.values())
        largest = f"{max(groups.values())} ({max(groups.values()) / groups.total():.1%})"
        others = [fitted(run.with_name(f"{name}-{seed}"), *data, "--seed_everything", seed) for seed in (1, 2)]
        test, seeds = metrics["test"], ", ".join(f"{other['test']['accuracy']:.1%}" for other in others)
        rows.append((name, with_interval(test), seeds, f"{test['macro_f1']:.1%}", metrics["left_out"], largest))
    show(("Set", "Test accuracy", "Seeds 1 and 2", "Macro F1", "Left out", "Largest group"), rows)
    if "tomato" in given.only:
        leaf = known_leaves()
        ours = [row for row in read_rows(given.out / "sets" / "tomato-0" / "split.csv") if row["path"] in leaf]
        found = pairs((leaf[row["path"]], row["group"]) for row in ours) / pairs(leaf[row["path"]] for row in ours)
        learnt, right = {leaf[row["path"]] for row in ours if row["split"] != "test"}, defaultdict(list)
        for row in read_rows(given.out / "sets" / "tomato-0" / "predictions.csv"):
            if row["path"] in leaf:
                right[leaf[row["path"]] in learnt].append(row["label"] == row["true_label"])
        print(f"Without the leaf map, {found:.1%} of tomato's same-leaf pairs share a group.\n")
        show(("Leaf was learnt", "Test photos", "Wrong"), ((k, len(own), own.count(False)) for k, own in right.items()))


if __name__ == "__main__":
    main()
