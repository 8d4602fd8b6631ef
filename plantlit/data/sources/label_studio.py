"""Label Studio's JSON: whole exports, and the cells of its tables that hold several choices or boxes."""

import json
import math
from typing import Any

from plantlit.data.sources.boxes import Mark, around

EXTENT = (100, 100)
"""Its boxes are in percent of the photo."""


def task_rows(tasks: Any) -> list[list[str]]:
    """A JSON or JSON-MIN export, as the table that its CSV export would be."""
    if not isinstance(tasks, list):
        raise ValueError("it is no list of tasks; for COCO's JSON, leave out --data.labels")
    records = []
    for task in tasks:
        if "data" not in task:
            records.append(task)
            continue
        for annotation in [a for a in task.get("annotations", ()) if not a.get("was_cancelled")] or [{}]:
            results: dict[str, list[Any]] = {}
            for result in annotation.get("result", ()):
                if "value" in result:  # Relations have none.
                    results.setdefault(result["from_name"], []).append(result["value"])
            records.append(task["data"] | results)
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([_cell(record.get(key)) for key in header] for record in records)]


def _cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and "choices" in value[0]:
        value = value[0]["choices"][0] if len(value[0]["choices"]) == 1 else value[0]
    return json.dumps(value) if isinstance(value, list | dict) else "" if value is None else str(value)


def unpacked(cell: str) -> tuple[list[str], list[Mark]] | None:
    """The choices and the boxes in a cell, if it holds JSON."""
    if not cell.startswith(('{"', '[{"', '["', "[]")):
        return None
    try:
        value, choices, marks = json.loads(cell), list[str](), list[Mark]()
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) or "choices" in item:
                choices += [item] if isinstance(item, str) else item["choices"]
            else:
                labels = next((item[key] for key in item if key.endswith("labels")), None) or [""]
                marks += [(label, _edges(item)) for label in labels]
    except (ValueError, LookupError, TypeError):
        return None
    return choices, marks


def _edges(item: dict[str, Any]) -> list[float]:
    if "points" in item:
        return around([value for point in item["points"] for value in point])
    if "height" not in item:
        return []
    # A box turns clockwise about its top left corner, in the photo's own proportions.
    angle = math.radians(item.get("rotation") or 0)
    shape = item.get("original_width", 1) / item.get("original_height", 1)
    cos, sin = math.cos(angle), math.sin(angle)
    corners = [(x, y) for x in (0, item["width"]) for y in (0, item["height"])]
    return around(
        [v for x, y in corners for v in (item["x"] + x * cos - y * sin / shape, item["y"] + x * sin * shape + y * cos)]
    )
