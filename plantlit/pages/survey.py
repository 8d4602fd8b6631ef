"""A survey as a table, a page or a map."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plantlit.evaluation.survey import ANY_DISEASE, Position, Row, Survey
from plantlit.files import write_csv, write_json
from plantlit.pages.render import write_page

ENDINGS = (".csv", ".txt", ".html", ".geojson")
_METRES = 111_195
"""In a degree of latitude."""


def write_survey(survey: Survey, file: Path) -> None:
    folders: dict[str, list[Row]] = defaultdict(list)
    for row in survey.rows:
        folders[row.folder].append(row)
    if file.suffix.lower() == ".geojson":
        features = [_feature(name, folders[name], position) for name, position in survey.plots.items()]
        write_json(file, {"type": "FeatureCollection", "features": features})
    elif file.suffix.lower() == ".html":
        _write_page(survey, folders, file)
    else:
        write_csv(file, Row._fields, survey.rows)


def _feature(folder: str, rows: list[Row], position: Position | None) -> dict[str, Any]:
    """Its properties are flat, as a GIS wants them."""
    properties: dict[str, Any] = {"folder": folder, "photos": rows[-1].total}
    for row in rows:
        name = f"{row.kind} {row.name}"
        properties |= {name: row.share} | (
            {} if row.kind == "status" else {f"{name} low": row.low, f"{name} high": row.high}
        )
    geometry = position and {"type": "Point", "coordinates": position[::-1]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _write_page(survey: Survey, folders: Mapping[str, list[Row]], file: Path) -> None:
    top, first = next(iter(folders.items()))
    order = [(row.name != "severity_index", row.kind != "rate", row.name == ANY_DISEASE) for row in first]
    leading = order.index(min(order))
    ranked = sorted(
        survey.plots, key=lambda name: math.inf if (share := folders[name][leading].share) is None else -share
    )
    write_page(
        "survey.html",
        file,
        notes=survey.notes,
        top=top,
        folders=folders,
        leading=leading,
        ranked=ranked,
        above=[name for name in folders if name not in survey.plots and name != top],
        short={name: name if name == top or top == "." else name.removeprefix(top).lstrip("/\\") for name in folders},
        map=_laid_out({name: position for name, position in survey.plots.items() if position}),
    )


def _laid_out(positions: Mapping[str, Position]) -> dict[str, Any] | None:
    """Points from 0 to 1 with north up, and the metres that 1 stands for."""
    if not positions:
        return None
    north, east = next(iter(positions.values()))
    points = {
        name: (((lon - east + 180) % 360 - 180) * math.cos(math.radians(north)) * _METRES, (north - lat) * _METRES)
        for name, (lat, lon) in positions.items()
    }
    xs, ys = zip(*points.values(), strict=True)
    side = max(max(xs) - min(xs), max(ys) - min(ys), 20)
    return {
        "points": {name: ((x - min(xs)) / side, (y - min(ys)) / side) for name, (x, y) in points.items()},
        "height": (max(ys) - min(ys)) / side,
        "metres": side,
    }
