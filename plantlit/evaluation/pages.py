"""HTML pages that are one file each and need no network."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from plantlit.files import write_text


def percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def photo_address(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def svg_address(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode(errors='replace')).decode()}"


def write_page(template: str, target: Path, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("plantlit.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": percent, "photo": photo_address, "svg": svg_address, "number": "{:,}".format}
    write_text(target, pages.get_template(template).render(**values))
