"""Bytes to text, such that a guessed encoding never names a class."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import chardet

from plantlit.errors import PlantlitError

MAX_TEXT_BYTES = 256 << 20
_SURE = 0.8  # Unicode and a declared encoding score above this; guesses at short text, right or wrong, far below.


@dataclass(frozen=True)
class Text:
    content: str
    source: Path
    guess: str | None = None
    """The encoding, if it was only guessed."""

    @classmethod
    def of(cls, content: bytes, source: Path, encoding: str | None) -> "Text":
        """`encoding` is for text that isn't Unicode."""
        found = chardet.detect(content, max_bytes=len(content) or 1)
        sure, detected = found["confidence"] >= _SURE or content.isascii(), found["encoding"] or "utf-8"
        try:
            if encoding and not sure:
                return cls(content.decode(encoding), source)
            return cls(content.decode(detected, "strict" if sure else "replace"), source, None if sure else detected)
        except UnicodeError as error:
            raise PlantlitError(
                f"{source} can't be read ({error}); check --data.encoding, or save it as UTF-8."
            ) from None

    @classmethod
    def read(cls, file: Path, encoding: str | None) -> "Text":
        check_size(file, file.stat().st_size)
        return cls.of(file.read_bytes(), file, encoding)

    def check_classes(self, names: Iterable[str], is_known: Callable[[str], bool] = lambda _: False) -> None:
        """A name that is known from elsewhere bears the guess out."""
        for name in sorted(set(names)) if self.guess else ():
            if not (name.isascii() or is_known(name)):
                raise PlantlitError(
                    f"The names in {self.source} aren't in UTF-8, and their encoding can only be guessed: as "
                    f"{self.guess}, one reads {name!r}. Save it as UTF-8, or name the encoding with --data.encoding, "
                    "such as cp1252 (western Europe and the Americas), gbk (China) or cp1251 (Cyrillic)."
                )


def check_size(file: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise PlantlitError(f"{file} is over the limit of {MAX_TEXT_BYTES >> 20} MiB for labels.")
