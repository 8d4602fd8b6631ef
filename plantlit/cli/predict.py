"""`plantlit predict`"""

import logging
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch

from plantlit import distributed
from plantlit.cli.parsers import parser_for
from plantlit.errors import PlantlitError
from plantlit.evaluation import summary
from plantlit.files import check_outputs, stream_csv, write_csv
from plantlit.inference.predictor import Predictor, columns, unfamiliar_warning
from plantlit.inference.saved import load_model
from plantlit.progress import progress
from plantlit.settings.parser import add_hardware, add_overwrite, add_run, hardware


def main(arguments: list[str]) -> None:
    parser = parser_for("predict")
    add_run(parser)
    parser.add_argument("photos", nargs="+", help="Photos, or folders to look through.")
    parser.add_argument("--out", type=str | None, help="A CSV file. By default, standard output.")
    parser.add_argument("--summary", type=str | None, help="A CSV file for the class shares and rates of each folder.")
    add_overwrite(parser)
    add_hardware(parser)
    config = parser.parse_args(arguments)
    model = load_model(config.run)
    header, tally = columns(model.card.task), summary.Summary(model.card)
    check_outputs([config.out, config.summary], (".csv", ".txt"), config.overwrite)

    with _device(hardware(config)) as device:
        stream = Predictor(model, device).stream(config.photos, distributed.TOGETHER)
        if distributed.rank():
            deque(stream, maxlen=0)
            return

        def rows() -> Iterator[list[object]]:
            for prediction in progress(stream, "Predicting"):
                tally.add(prediction)
                if prediction.reason:
                    print(f"{prediction.path} is unreadable: {prediction.reason}.", file=sys.stderr)
                yield list(prediction.cells(model.card.task).values())

        if config.out:
            write_csv(Path(config.out), header, rows())
        else:
            stream_csv(sys.stdout, header, rows())
    if config.summary:
        write_csv(Path(config.summary), summary.COLUMNS, tally.rows())
    statuses = tally.statuses
    lines = [
        ", ".join(f"{count} {status}" for status, count in statuses.most_common()),
        unfamiliar_warning(statuses["unfamiliar"], statuses.total()),
        statuses["ok"] and model.card.decision.promise,
        model.card.crop.synthetic and "This model learnt from synthetic pictures: it knows no real crop.",
    ]
    print(*filter(None, lines), sep="\n", file=sys.stderr)
    if statuses["unreadable"] == statuses.total():
        raise PlantlitError("None of the photos can be read.")


def _device(trainer: dict[str, Any]) -> AbstractContextManager[torch.device | None]:
    if trainer == {"accelerator": "auto", "devices": 1, "num_nodes": 1}:
        return nullcontext()
    from plantlit.run.devices import launched  # Lightning is slow to import, and one device doesn't need it.

    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    return launched(trainer)
