"""`plantlit predict`"""

import logging
import os
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch

from plantlit import distributed
from plantlit.cli.parsers import parser_for
from plantlit.errors import PlantlitError
from plantlit.files import check_outputs, stream_csv, write_csv
from plantlit.inference.predictor import Prediction, Predictor, columns, elsewhere_warning, unfamiliar_warning
from plantlit.inference.saved import load_model
from plantlit.settings.parser import add_hardware, add_overwrite, add_run, hardware


def main(arguments: list[str]) -> None:
    parser = parser_for("predict")
    add_run(parser)
    parser.add_argument("photos", nargs="+", help="Photos, or folders to look through.")
    parser.add_argument("--out", type=str | None, help="A CSV file. By default, standard output.")
    summary = "A .csv, .html or .geojson file for each folder's estimated shares and rates."
    parser.add_argument("--summary", type=str | None, help=summary)
    checked = "A table of true labels for a random sample of the photos, to correct the summary by."
    parser.add_argument("--checked", type=str | None, help=checked)
    add_overwrite(parser)
    add_hardware(parser)
    config = parser.parse_args(arguments)
    if config.checked and not config.summary:
        raise PlantlitError("--checked corrects the summary; name a file for that with --summary.")
    model, kept, statuses = load_model(config.run), list[Prediction](), Counter[str]()
    check_outputs([config.out], (".csv", ".txt"), config.overwrite)
    if config.summary:
        from plantlit.pages.survey import ENDINGS, write_survey  # These are slow to import.
        from plantlit.run.survey import Surveyor, read_checked

        check_outputs([config.out, config.summary], ENDINGS, config.overwrite)
        if config.checked and Path(config.checked).resolve() in {
            Path(n).resolve() for n in (config.out, config.summary) if n
        }:
            raise PlantlitError(f"{config.checked} holds the checked labels; write to another file.")
        truth = read_checked(config.run, model.card, config.photos, Path(config.checked)) if config.checked else {}
        surveyor = Surveyor(model.card)

    with _device(hardware(config)) as device:
        see = surveyor.see if config.summary and not distributed.rank() else None
        stream = Predictor(model, device).stream(config.photos, distributed.TOGETHER, shown=True, onlooker=see)
        if distributed.rank():
            deque(stream, maxlen=0)
            return
        away = Counter[Path]()

        def rows() -> Iterator[list[object]]:
            for prediction in stream:
                statuses[prediction.status] += 1
                if prediction.elsewhere:
                    away[Path(prediction.path).parent] += 1
                if config.summary:
                    kept.append(prediction)
                if prediction.reason:
                    print(f"{prediction.path} is unreadable: {prediction.reason}.", file=sys.stderr)
                yield list(prediction.cells(model.card.task).values())

        if config.out:
            write_csv(Path(config.out), columns(model.card.task), rows())
        else:
            stream_csv(sys.stdout, columns(model.card.task), rows())
    place = away and os.path.commonpath([folder.absolute() for folder in away])
    lines = [
        ", ".join(f"{count} {status}" for status, count in statuses.most_common()),
        unfamiliar_warning(statuses["unfamiliar"], statuses.total()),
        elsewhere_warning(away.total(), statuses.total(), config.run, place),
        statuses["ok"] and model.card.decision.promise,
        model.card.crop.synthetic and "This model learnt from synthetic pictures: it knows no real crop.",
    ]
    if config.summary:
        write_survey(survey := surveyor.surveyed(kept, truth), Path(config.summary))
        lines += survey.notes
    print(*filter(None, lines), sep="\n", file=sys.stderr)
    if statuses["unreadable"] == statuses.total():
        raise PlantlitError("None of the photos can be read.")


def _device(trainer: dict[str, Any]) -> AbstractContextManager[torch.device | None]:
    if trainer == {"accelerator": "auto", "devices": 1, "num_nodes": 1}:
        return nullcontext()
    from plantlit.run.devices import launched  # Lightning is slow to import, and one device doesn't need it.

    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    return launched(trainer)
