"""Auditing a data module's photos into a page and a table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from plantlit.data.dataset import Photo
from plantlit.data.leaks.thumbnails import digests_of
from plantlit.data.photos.decode import decode
from plantlit.data.photos.pixels import PixelCache, with_digests
from plantlit.data.prepare import Survey, check_classes, survey
from plantlit.evaluation.audit import Finding, balance_findings, file_findings, mislabel_findings, shortcuts
from plantlit.features.backbone import DEFAULT_BACKBONE
from plantlit.features.engine import Engine, device_named
from plantlit.features.record import Features
from plantlit.features.store import EmbeddingStore
from plantlit.files import write_csv, write_json
from plantlit.labelling.suspects import SUSPECTS, handed_on
from plantlit.machine import threaded
from plantlit.pages import figures
from plantlit.pages.render import write_page
from plantlit.run.folder import check_unused, locked, new_folder
from plantlit.run.results import AuditResult, class_counts, counted
from plantlit.tasks.kinds import task_of
from plantlit.training.datamodule import DataModule
from plantlit.training.input import Input

_SHOWN = 9
_COLOUR_SAMPLE = 500
_COUNTED = {
    "leak": "Leaks across the given split",
    "conflict": "Photos with conflicting labels",
    "mislabel": "Probable mislabels",
    "copy": "Copies",
    "look_alike": "Look-alikes",
    "unreadable": "Unreadable photos",
    "left_out": "Other files left out",
    "rare_class": "Rare classes",
}


def audit(data: DataModule, out: Path | None, accelerator: str) -> AuditResult:
    """Writes `audit.html` and `findings.csv`."""
    if out:
        check_unused(out)
    features = Features.default(data.likeness_backbone or DEFAULT_BACKBONE)
    store = EmbeddingStore(data.root, Engine.on(device_named(accelerator)))
    geometry = data.overridden(Input(features.geometry)).geometry
    found = survey(with_digests(check_classes(data.listing)), data.lookalikes(store))
    photos = check_classes(found.grouped).photos
    embeddings = store.embed(Features(geometry, features.backbones), photos)
    cues = shortcuts(photos, _incidentals(found))
    task, seed = task_of(found.grouped), data.split_rule.seed_under(0)
    mislabels = [mislabel_findings(photos, embeddings, part, seed) for part in task.parts]
    findings = [
        *sorted((finding for own in mislabels for finding in own), key=lambda finding: -(finding.score or 0)),
        *file_findings(found, data.listing),
        *balance_findings(photos),
        *(Finding("shortcut", score=round(cue.accuracy, 4), detail=str(cue)) for cue in cues if cue.matters),
    ]
    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_kind[finding.kind].append(finding)
    noun = "synthetic photos" if data.crop.synthetic else "photos"
    summary = [
        f"{len({photo.file for photo in found.readable.photos}):,} readable {noun}"
        f"{f', with {len(found.readable.photos):,} boxes,' * any(photo.box for photo in photos)} of "
        f"{len(found.readable.classes)} classes: {class_counts(counted(found.readable.photos), task.classes)}.",
        *(f"{words}: {len(by_kind[kind]):,}." for kind, words in _COUNTED.items() if by_kind[kind]),
        *(finding.detail for finding in by_kind["shortcut"]),
        *found.grouped.notes,
    ]
    shown = {path for group in by_kind.values() for finding in group[:_SHOWN] for path in (finding.path, finding.other)}
    folder, present = out or new_folder("audit"), filter(counted(photos).get, task.classes)
    with locked(folder):
        check_unused(folder)
        write_csv(folder / "findings.csv", [field.name for field in fields(Finding)], map(astuple, findings))
        write_json(folder / SUSPECTS, handed_on(found.readable, by_kind["conflict"], mislabels))
        write_page(
            "audit.html",
            folder / "audit.html",
            summary=summary,
            synthetic=data.crop.synthetic,
            findings=by_kind,
            shown=_SHOWN,
            shortcuts=cues,
            pictures={p.path: _picture(data.root, p) for p in found.readable.photos if p.path in shown},
            classes=[_class_row(name, photos, PixelCache(data.root, geometry)) for name in present],
            size=geometry.size,
        )
    return AuditResult(folder, findings, summary)


def _incidentals(found: Survey) -> dict[str, Any]:
    at = {digest: index for index, digest in enumerate(digests_of(found.thumbnails))}
    photos = found.grouped.photos
    rows = [at[photo.digest] for photo in photos]
    suffixes = np.unique([Path(photo.file).suffix for photo in photos], return_inverse=True)[1]
    return {
        "Photo size": np.log(found.thumbnails["size"][rows].astype(float)),
        "File type": np.eye(suffixes.max() + 1)[suffixes],
        "The brightness of the four corners": found.thumbnails["grey"][:, [0, 0, -1, -1], [0, -1, 0, -1]][rows].astype(
            float
        ),
    }


def _picture(root: Path, photo: Photo) -> Image.Image:
    picture = decode(root / photo.file, 200, photo.box)[0].copy()
    picture.thumbnail((280, 280))
    return picture


def _class_row(name: str, photos: Sequence[Photo], pixels: PixelCache) -> dict[str, Any]:
    members = sorted((photo for photo in photos if name in photo.labels), key=lambda photo: photo.key)
    pictures = threaded(lambda photo: Image.fromarray(pixels[photo]).histogram(), members[:_COLOUR_SAMPLE])
    shares = np.sum(list(pictures), 0).reshape(3, 256)
    shares = shares / shares.sum(1, keepdims=True)
    means = shares @ np.arange(256)
    return {
        "name": name,
        "count": len(members),
        "colours": list(zip(means, np.sqrt(np.maximum(shares @ np.arange(256) ** 2 - means**2, 0)), strict=True)),
        "histogram": figures.colour_histogram(shares.reshape(3, 64, 4).sum(2)),
        "samples": [Image.fromarray(pixels[photo]) for photo in members[:4]],
    }
