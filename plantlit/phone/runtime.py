"""ONNX Runtime Web, which runs the graph in a browser. It is pinned, and no part of this package."""

import hashlib
from pathlib import Path

from plantlit.data.sources.download import Download
from plantlit.errors import PlantlitError

VERSION = "1.31.1"
CDN = f"https://cdn.jsdelivr.net/npm/onnxruntime-web@{VERSION}/dist"
# Some hosts don't know that .mjs is a script, so it is renamed.
_FILES = {
    ".js": ("ort.wasm.bundle.min.mjs", "51bd7168175767324ab0acfcfc4ca94a096a3826e3ebac9ccc4f195eb865f8dd"),
    ".wasm": ("ort-wasm-simd-threaded.wasm", "4b884c203b0fa48d057be3332c65513ff85aa3c5bddd6946acc0fab7ecda001d"),
}
_BY_NPM = f"run `npm install onnxruntime-web@{VERSION}` and pass --runtime node_modules/onnxruntime-web"


def runtime_files(folder: Path | None) -> dict[str, bytes]:
    """By their endings. From the package's folder, or else from the CDN, once."""
    found = {}
    for ending, (name, checksum) in _FILES.items():
        if folder is None:
            file = Download(f"{CDN}/{name}", f"sha256:{checksum}", _BY_NPM).fetch()
        else:
            file = folder / "dist" / name if (folder / "dist").is_dir() else folder / name
        if not file.is_file() or hashlib.sha256(content := file.read_bytes()).hexdigest() != checksum:
            raise PlantlitError(f"{file} is missing, or isn't that of onnxruntime-web {VERSION}; {_BY_NPM}.")
        found[ending] = content
    return found
