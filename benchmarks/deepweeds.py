"""The default method on the first fold of the DeepWeeds paper, exactly as that was drawn: at random."""

from benchmarks.harness import fitted, options, read_rows, with_interval, write_labels


def main() -> None:
    given = options(__doc__).parse_args()
    root = given.data / "deepweeds"
    species = {row["Filename"]: row["Species"] for row in read_rows(root / "labels" / "labels.csv")}
    rows = [
        (row["Filename"], species[row["Filename"]], split)
        for split in ("train", "val", "test")
        for row in read_rows(root / "labels" / f"{split}_subset0.csv")
    ]
    table = write_labels(given.out / "deepweeds-fold.csv", rows)
    data = ["--data.root", root / "data", "--data.labels", table, "--data.split", "random"]
    print(with_interval(fitted(given.out / "deepweeds-fold", *data)["test"]))


if __name__ == "__main__":
    main()
