"""Fetching a crop's published archive, once."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from plantlit.data.photos.cache import cache_folder
from plantlit.errors import PlantlitError


@dataclass(frozen=True)
class Download:
    """A zip or tar archive at `url`, whose `checksum` is written as `sha256:HEX` or `md5:HEX`."""

    url: str
    checksum: str
    otherwise: str = "get the photos yourself and pass --data.root"
    """What to do if it can't be had."""

    def fetch(self) -> Path:
        import pooch  # Slow to import, and rarely needed.

        folder = cache_folder() / "downloads"
        folder.mkdir(parents=True, exist_ok=True)
        name = self.checksum.replace(":", "-")
        with FileLock(folder / f".{name}.lock"):
            try:
                return Path(pooch.retrieve(self.url, self.checksum, name, folder, progressbar=True))
            except ValueError as error:
                raise PlantlitError(
                    f"The download from {self.url} doesn't have the checksum {self.checksum}, and was discarded; "
                    f"{self.otherwise}."
                ) from error
            except OSError as error:
                raise PlantlitError(
                    f"{self.url} can't be fetched ({type(error).__name__}); check the connection, or {self.otherwise}."
                ) from error
