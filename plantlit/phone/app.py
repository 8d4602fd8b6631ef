"""Writing the app's folder: static files that any host can serve."""

import base64
import hashlib
import io
import json
from collections.abc import Mapping
from datetime import date
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from plantlit.errors import PlantlitError
from plantlit.files import atomic, read_json
from plantlit.inference.export import Agreement, Graph, Samples, facts_of
from plantlit.inference.model import Model
from plantlit.inference.plant import plant_graph
from plantlit.pages.render import rendered
from plantlit.phone.runtime import VERSION, runtime_files
from plantlit.phone.words import read_words

FACTS = "app.json"
_STATIC = Path(__file__).with_name("static")
_PART = 20_000_000
"""Some hosts take no file over 25 MB."""
_WORKER = "sw.js"


def write_app(
    model: Model,
    folder: Path,
    samples: Samples,
    metrics: Mapping[str, Any] | None,
    title: str,
    words: Path | None,
    runtime: Path | None,
    overwrite: bool,
) -> Agreement:
    """`metrics` are those of the model's run, if that is at hand."""
    card, earlier = model.card, _earlier_files(folder, overwrite)
    if card.features.geometry.leaf:
        raise PlantlitError("This model's HSV step can't run on a phone; fit it with --model.leaf null.")
    files = {file.relative_to(_STATIC).as_posix(): file.read_bytes() for file in sorted(_STATIC.rglob("*.*"))}
    languages = {Path(name).stem: json.loads(files[name])["language"] for name in files if name.startswith("words/")}
    grades = [grade for part in card.task.parts[1:] for grade in part.classes]
    facts = facts_of(card) | {
        "title": title,
        "languages": languages,
        "beside": grades,
        "date": date.today().isoformat(),
    }
    facts |= {
        "words": read_words(words, card.task.classes, grades, languages) if words else [],
        "scores": _scores(metrics),
    }

    def kept(name: str, content: bytes) -> str:
        """Under a name from its content, so that no cache can serve an older one."""
        files[name := f"{Path(name).stem}-{hashlib.sha256(content).hexdigest()[:12]}{Path(name).suffix}"] = content
        return name

    facts["runtime"] = {
        ending[1:]: kept(f"runtime{ending}", content) for ending, content in runtime_files(runtime).items()
    }
    whole = Graph(model, samples, with_far=True)
    graph, plant, agreement = whole.content, plant_graph(card.task), whole.checked()
    facts["model"] = [kept("model.bin", graph[start : start + _PART]) for start in range(0, len(graph), _PART)]
    facts |= {"plant": kept("plant.bin", plant), "id": hashlib.sha256(graph).hexdigest()[:8]}
    files |= {f"icon-{side}.png": _icon(side) for side in (192, 512)} | {"licences.txt": _licences(model).encode()}
    files["manifest.json"] = json.dumps(
        json.loads(files["manifest.json"]) | {"name": title, "short_name": title}
    ).encode()
    files[FACTS] = json.dumps(facts | {"files": list(files)}).encode()
    worker = files.pop(_WORKER)
    hashes = {name: base64.b64encode(hashlib.sha256(content).digest()).decode() for name, content in files.items()}
    # It goes last: a phone takes a changed worker as the sign of a new release.
    for name, content in (*files.items(), (_WORKER, f"const FILES = {json.dumps(hashes)};\n".encode() + worker)):
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
    for name in earlier - files.keys() - {_WORKER}:
        (folder / name).unlink()
    return agreement


def _earlier_files(folder: Path, overwrite: bool) -> set[str]:
    """Those of an app that is there already. Any others, such as a host's, are left alone."""
    if folder.is_file():
        raise PlantlitError(f"{folder} is a file; give --out a folder.")
    present = {file.name for file in folder.glob("*") if not file.name.startswith(".")}
    if not present:
        return set()
    try:
        listed = set(read_json(folder / FACTS)["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise PlantlitError(f"{folder} holds other files than an app's; give --out a new folder.") from None
    if not overwrite:
        raise PlantlitError(f"{folder} holds an app; choose another folder, or add --overwrite to replace it.")
    return listed & present


def _scores(metrics: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if not metrics or not (test := metrics["test"])["n"]:
        return None
    return {
        **{key: test[key] for key in ("n", "accuracy", "accuracy_interval")},
        "recall": {name: row["recall"] for name, row in test["per_class"].items()},
        "grade": test.get("grade", {}).get("accuracy"),
        "inflated": metrics.get("recipe", {}).get("split") == "random",
    }


def _icon(side: int) -> bytes:
    """A leaf: where two discs overlap."""
    leaf, other, content = Image.new("L", (1024, 1024)), Image.new("L", (1024, 1024)), io.BytesIO()
    ImageDraw.Draw(leaf).ellipse((272, 272, 1232, 1232), 255)
    ImageDraw.Draw(other).ellipse((-208, -208, 752, 752), 255)
    icon = Image.new("RGB", (1024, 1024), "#1f5c3a")
    icon.paste("white", mask=Image.composite(leaf, other, other))
    ImageDraw.Draw(icon).line((272, 752, 620, 404), "#1f5c3a", 22)
    icon.resize((side, side), Image.Resampling.LANCZOS).save(content, "PNG")
    return content.getvalue()


def _licences(model: Model) -> str:
    """The web package has no licence file, so that of ONNX Runtime's Python package stands for it."""

    def text(package: str, name: str) -> str:
        found = (file for file in distribution(package).files or () if file.name == name)
        return "".join(file.read_text(encoding="utf-8") for file in list(found)[:1])

    return rendered(
        "licences.txt",
        crop=model.card.crop,
        credits=model.credits,
        version=VERSION,
        runtime=text("onnxruntime", "LICENSE") + text("onnxruntime", "ThirdPartyNotices.txt"),
        apache=text("timm", "LICENSE") if any(one.licence == "apache-2.0" for one in model.credits) else "",
    )
