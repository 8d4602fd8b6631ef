"""Changes 5% of sugarcane's labels at random, and counts those among the top 5% of suspects.

Needs `pip install cleanlab`, which gets the same embeddings, under a cross-validated logistic regression.
"""

import random
import tempfile
from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import opened, options, show
from plantlit import DEFAULT_BACKBONE, audit
from plantlit.data.leaks.thumbnails import distinct_files
from plantlit.features.engine import Engine
from plantlit.features.record import Features
from plantlit.features.store import EmbeddingStore
from plantlit.files import write_csv


def main() -> None:
    data, _ = opened(root=options(__doc__).parse_args().data / "sugarcane")
    photos, classes, rows = distinct_files(data.photos), data.classes, []
    embeddings = (
        EmbeddingStore(data.root, Engine.on()).embed(Features.default(DEFAULT_BACKBONE), photos)[:].astype(np.float32)
    )
    for seed in range(3):
        chance, labels = random.Random(seed), {photo.file: photo.label for photo in photos}
        changed = set(chance.sample(list(labels), len(labels) // 20))
        for file in sorted(changed):
            labels[file] = chance.choice([name for name in classes if name != labels[file]])
        with tempfile.TemporaryDirectory() as scratch:
            write_csv(table := Path(scratch, "labels.csv"), ("path", "label"), labels.items())
            findings = audit(data.root, labels=table, out=Path(scratch, "audit")).findings
            ours = [finding.path for finding in findings if finding.kind == "mislabel"]
        indices = np.array([classes.index(label) for label in labels.values()])
        head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=200))
        shares = cross_val_predict(head, embeddings, indices, method="predict_proba")
        theirs = [photos[index].file for index in get_label_quality_scores(indices, shares).argsort()]
        found = (len(changed.intersection(suspects[: len(changed)])) for suspects in (ours, theirs))
        rows.append([seed, len(changed), *(f"{count / len(changed):.1%}" for count in found)])
    show(("Seed", "Changed", "plantlit", "cleanlab"), rows)


if __name__ == "__main__":
    main()
