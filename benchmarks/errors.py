"""The default method's test errors on seven sets, beside another release's on the very same splits."""

from pathlib import Path
from statistics import mean

from benchmarks.harness import fitted, options, read_rows, settings_of, show, with_interval
from plantlit.evaluation.metrics import paired_test

CROPS = ("sugarcane", "cotton", "coffee", "seedlings", "rice-voc", "apple-field", "deepweeds")


def right(run: Path) -> dict[str, bool]:
    return {row["path"]: row["label"] == row["true_label"] for row in read_rows(run / "predictions.csv")}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--against", type=Path, required=True, help="A checkout of the other release.")
    parser.add_argument("--only", nargs="+", choices=CROPS, default=CROPS)
    parser.add_argument("--seeds", type=int, default=2, help="Splits of each set. Their errors are added up.")
    given, rows, ratios = parser.parse_args(), [], []
    for name in given.only:
        settings, pairs, scores = settings_of(given, name), [], []
        for seed in range(given.seeds):
            ours, theirs = (given.out.absolute() / "sets" / f"{name}-{seed}{tail}" for tail in ("", "-other"))
            data = [f"--data.{key}={value}" for key, value in settings.items()]
            scores.append(fitted(ours, *data, "--seed_everything", seed)["test"])
            same = ["--data.root", Path(settings["root"]).absolute(), "--data.labels", ours / "split.csv"]
            fitted(theirs, *same, "--seed_everything", seed, release=given.against)
            other = right(theirs)
            group = {row["path"]: row["group"] for row in read_rows(ours / "split.csv")}
            pairs.append([(hit, other[path], group[path]) for path, hit in right(ours).items() if path in other])
        errors = [sum(not pair[side] for run in pairs for pair in run) for side in (0, 1)]
        ratios.append(errors[0] / errors[1])
        chance = paired_test(*zip(*pairs[0], strict=True))
        rows.append(
            (name, with_interval(scores[0]), sum(map(len, pairs)), *errors, f"{ratios[-1]:.2f}", f"{chance:.3f}")
        )
    show(("Set", "First split", "Scored", "Errors", "The other's", "Ratio", "Paired p, first split"), rows)
    print(f"Mean ratio: {mean(ratios):.3f}")


if __name__ == "__main__":
    main()
