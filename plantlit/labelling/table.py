"""The table that labels go into. It is written whole after each change, so a kill loses none."""

from collections.abc import Mapping
from pathlib import Path

from plantlit.data.dataset import CHOSEN_BY, parse_path
from plantlit.data.sources.finder import Finder
from plantlit.data.sources.rows import read_sheet
from plantlit.errors import PlantlitError
from plantlit.files import write_csv

Row = dict[str, str]


class Table:
    """Rows by the photo's path. The columns and rows that someone else has added stay."""

    def __init__(self, file: Path, finder: Finder) -> None:
        if file.suffix.lower() != ".csv":
            raise PlantlitError(f"The labels are written as CSV; end the name of {file} in .csv.")
        self.file, self._finder = file, finder
        self._stamp: tuple[int, int] | None = None
        self._header, self._rows = ["path", "label"], dict[str, Row]()

    @property
    def rows(self) -> Mapping[str, Row]:
        """As they are on disk, where someone may have edited them."""
        if (stamp := self._now()) and stamp != self._stamp:
            self._read()
            self._stamp = stamp
        return self._rows

    def update(self, changes: Mapping[str, Row | None]) -> dict[str, Row | None]:
        """Replace some rows, or with None remove them. Returns what would undo that."""
        old = self.rows
        before = {path: old.get(path) for path in changes}
        rows = {path: row for path, row in {**old, **changes}.items() if row is not None}
        header = list(
            dict.fromkeys([*self._header, *(name for row in changes.values() for name in row or ()), CHOSEN_BY])
        )
        write_csv(
            self.file,
            header,
            ([path if name == "path" else row.get(name) for name in header] for path, row in rows.items()),
        )
        self._header, self._rows, self._stamp = header, rows, self._now()
        return before

    def _now(self) -> tuple[int, int] | None:
        stat = self.file.stat() if self.file.exists() else None
        return (stat.st_mtime_ns, stat.st_size) if stat and stat.st_size else None

    def _read(self) -> None:
        sheet, rows = read_sheet(self.file, None, {"path", "label"}, self._finder.knows), dict[str, Row]()
        header = sheet.header
        if {"confidence", "status"} <= set(header):
            raise PlantlitError(
                f"{self.file} holds a model's predictions, which aren't labels; give --out another file."
            )
        simple = len(set(header)) == len(header) and all(len(cells) <= len(header) for _, cells in sheet.rows)
        if not ({"path", "label"} <= set(header) and simple and not sheet.text.guess and sheet.top == 1):
            raise PlantlitError(
                f"{self.file} can't be added to without loss: it must be UTF-8, and start with a header that names "
                "`path`, `label` and each other column once. Mend that, or give --out another file."
            )
        for number, cells in sheet.rows:
            row = dict(zip(header, cells, strict=False))
            written = row.get("path", "")
            found = [] if parse_path(written)[1] else self._finder.find(written)
            if (path := found[0] if len(found) == 1 else written) in rows:
                raise PlantlitError(f"Row {number} of {self.file} names {path!r} again; keep one row for each photo.")
            rows[path] = row
        self._header, self._rows = header, rows
