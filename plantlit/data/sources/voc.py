"""Pascal VOC annotations, as labelImg writes them."""

from defusedxml import ElementTree

from plantlit.data.dataset import Dataset
from plantlit.data.sources.boxes import Annotation, read_boxes
from plantlit.data.sources.listing import Files
from plantlit.data.sources.reading import Reading
from plantlit.data.sources.sidecars import Sidecars, fault_of, listed_splits
from plantlit.data.sources.text import Text

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def voc_files(files: Files) -> list[str]:
    found = files.with_suffix(".xml")
    return found if any(b"<annotation" in files.start_of(file).replace(b"\0", b"") for file in found) else []


def read_voc(files: Files, sources: list[str], reading: Reading) -> Dataset:
    sidecars, splits = Sidecars(files), listed_splits(files, reading.encoding)
    annotations, skipped = [], []
    for source in sources:
        try:
            text = Text.read(files.root / source, reading.encoding)
            top = ElementTree.fromstring(text.content.lstrip())
            if top.tag != "annotation":
                raise ValueError(f"it starts with <{top.tag}>")
        except (ElementTree.ParseError, ValueError, OSError) as error:
            skipped.append((source, f"the XML can't be parsed as Pascal VOC ({error})"))
            continue
        if len(found := sidecars.photos_of(source, top.findtext("filename") or "")) != 1:
            skipped.append((source, fault_of(found)))
            continue
        marks = [
            ((item.findtext("name") or "").strip(), [item.findtext(f"bndbox/{edge}") for edge in _EDGES])
            for item in top.findall("object")
        ]
        text.check_classes((label for label, _ in marks), reading.is_known)
        extent = [(top.findtext(f"size/{side}") or "").strip() for side in ("width", "height")]
        annotations.append(Annotation(found[0], marks, extent, splits.get(found[0])))
    return read_boxes(files.root, annotations, skipped)
