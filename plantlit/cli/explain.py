"""`plantlit explain`"""

import sys
from pathlib import Path

from plantlit.cli.parsers import parser_for
from plantlit.data.sources.strays import EXPLAINED_COLUMNS
from plantlit.errors import PlantlitError, so_many, suggest
from plantlit.evaluation.gradcam import explained
from plantlit.features.engine import device_named
from plantlit.files import atomic, write_csv
from plantlit.inference.inputs import file_of
from plantlit.inference.predictor import load
from plantlit.pages.explanation import explanation, has_evidence
from plantlit.progress import progress
from plantlit.run.folder import check_unused
from plantlit.settings.parser import add_accelerator, add_run

_SIDE = 1024


def main(arguments: list[str]) -> None:
    parser = parser_for("explain")
    add_run(parser)
    parser.add_argument("photos", nargs="+", help="Photos, or folders to look through.")
    parser.add_argument("--out", required=True, help="A new folder for the pictures.")
    parser.add_argument("--label", type=str | None, help="Show the evidence for this class, not for the predicted one.")
    parser.add_argument("--grade", type=bool, default=False, help="Show the evidence for the grade beside the label.")
    add_accelerator(parser)
    config = parser.parse_args(arguments)
    predictor, out = load(config.run, str(device_named(config.trainer.accelerator))), Path(config.out)
    task, part = predictor.model.card.task, int(config.grade)
    if part >= len(task.parts):
        raise PlantlitError("The model gives no grade beside its label; drop --grade.")
    if config.label and config.label not in (classes := task.parts[part].classes):
        raise PlantlitError(f"The model has no class named {config.label!r}; {suggest(config.label, classes)}")
    check_unused(out)
    rows, taken, header = [], set[str](), [*EXPLAINED_COLUMNS, *["grade"] * (len(task.parts) - 1)]
    for prediction in progress(predictor.predict(config.photos), "Explaining"):
        file, name = file_of(prediction.path), None
        if prediction.label is None:
            print(f"{file} is unreadable: {prediction.reason}.", file=sys.stderr)
        else:
            name = f"{file.stem}.jpg"
            while name.casefold() in taken:
                name = f"{name.removesuffix('.jpg')}-{len(taken)}.jpg"
            taken.add(name.casefold())
            label = config.label or (prediction.label, prediction.grade)[part]
            plain, drawn = explained(predictor.model, file, str(label), _SIDE, part=part)
            answer = f"{prediction.label or 'No label'} ({prediction.confidence:.0%}, {prediction.status})"
            subject = f"grade {label}" if part else label or "any label"
            with atomic(out / name) as scratch:
                explanation(plain, drawn, f"Answer: {answer}", subject).save(scratch, quality=90)
            if not has_evidence(drawn):
                print(f"No part of {prediction.path} speaks for {subject}.", file=sys.stderr)
        cells = prediction.cells(task) | {"picture": name}
        rows.append([cells[column] for column in header])
    if not taken:
        raise PlantlitError("None of the photos can be read.")
    write_csv(out / "index.csv", header, rows)
    print(f"{so_many(len(taken), 'picture', 'pictures')}, listed in {out / 'index.csv'}")
