"""What a file's name says that it is."""

import os


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PHOTOS = _suffixes("jpg jpeg jpe jfif png webp tif tiff bmp gif heic heif hif avif")
RAW = _suffixes("3fr arw cr2 cr3 crw dcr dng erf iiq kdc mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f")
ARCHIVES = _suffixes("zip tar gz tgz bz2 xz 7z rar")
_DOCUMENTS = _suffixes(
    "txt csv tsv xls xlsx xlsm ods numbers json jsonl geojson xml yaml yml toml ini cfg names labels data cache "
    "md rst html htm pdf doc docx odt rtf ppt pptx tex bib log url lnk db sqlite xmp aae gpx kml "
    "py pyc ipynb r sh bat pt pth ckpt safetensors onnx mp3 m4a wav amr mp4 mov avi mkv webm m4v 3gp"
)
_BARE_DOCUMENTS = {"readme", "license", "licence", "copying", "notice", "citation", "makefile"}


def suffix(file: str | os.PathLike[str]) -> str:
    return os.path.splitext(file)[1].lower()


def is_document(file: str | os.PathLike[str]) -> bool:
    """Whether it is named as a kind of file that is never a photo. Any other file is either used or listed."""
    return suffix(file) in _DOCUMENTS or os.path.basename(file).lower() in _BARE_DOCUMENTS
