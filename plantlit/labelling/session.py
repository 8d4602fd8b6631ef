"""A sitting of labelling: the queue of photos, the answers, and the estimate of how good the guesses are."""

import random
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from plantlit.data.dataset import CHOSEN_BY, NONE, Photo, parse_path
from plantlit.data.photos.decode import UnreadableError
from plantlit.data.photos.pixels import digest_of
from plantlit.data.splits import lot
from plantlit.errors import PlantlitError
from plantlit.labelling.learner import MOST_CANDIDATES, Advice, Learner
from plantlit.labelling.scheme import Scheme
from plantlit.labelling.suspects import Suspect
from plantlit.labelling.table import Row, Table
from plantlit.tasks.intervals import wilson

_ONE_IN = 5
"""Of so many photos one is drawn at random. That share of the set is kept for it, so that the draw is from all."""
_QUEUED, _SETTLED = 12, 2
_FIRST, _NEXT = 300, 96
"""How many photos are embedded before the first is chosen, and then between one choice and the next."""
_GRID, _MOST_SHOWN = 24, 300
_SKIPPED = "skipped"


@dataclass(frozen=True)
class Item:
    path: str
    chosen_by: str


class Session:
    """`think` is slow, and runs on one thread. All else is quick, and may run on any."""

    def __init__(
        self,
        root: Path,
        paths: Sequence[str],
        table: Table,
        scheme: Scheme,
        learner: Learner | None,
        suspects: Sequence[Suspect] = (),
        learnt: Collection[str] = (),
    ) -> None:
        """Without a learner, every photo is drawn at random. `learnt` are the digests that its model knows."""
        self.root = root
        self.paths = sorted(paths, key=lambda path: lot(0, path))
        self.table = table
        self.scheme = scheme
        self._learner, self._learnt, self._ids = learner, learnt, {path: at for at, path in enumerate(self.paths)}
        self._kept = self.paths[: len(self.paths) // _ONE_IN] if learner else self.paths
        self._suspects = {one.paths[0]: one for one in suspects if one.paths[0] in self._ids}
        self._queue, self._passed, self._advice = list[Item](), set[str](), Advice([], {})
        self._undo: list[tuple[dict[str, Row | None], list[Item]]] = []
        self._lock, self.changed, self._busy = threading.RLock(), threading.Event(), learner is not None
        self._digests: dict[str, str | None] = {}
        self._order = random.Random(0).sample(self.paths, len(self.paths))

    def think(self, count: int = _QUEUED, photos: int | None = None) -> bool:
        """Embed some more photos, refit the head, and choose anew. Returns whether any are left to embed."""
        if not (learner := self._learner):
            return False
        with self._lock:
            self._busy = True
            self.changed.clear()
            rows = self.table.rows
            open_paths = [path for path in self._order if path not in rows]
            scheme = self.scheme = self.scheme.having(self.scheme.names_in(rows.values()))
        answers = {path: answer for path in self._ids.keys() & rows.keys() if (answer := scheme.answer(rows[path]))}
        waiting = [path for path in open_paths if path not in learner.photos]
        some = photos or (_NEXT if learner.photos else _FIRST)
        if needed := [*sorted(answers.keys() - learner.photos.keys()), *waiting[:some]] * bool(open_paths):
            learner.take([Photo(parse_path(path)[0], "", box=parse_path(path)[1]) for path in needed])
        read = {path: photo for path, photo in learner.photos.items() if photo}
        drawn = [path for path in answers if rows[path].get(CHOSEN_BY) == "random" and path in read]
        drawn = [path for path in drawn if read[path].digest not in self._learnt]
        labelled = {path: answers[path] for path in sorted(answers.keys() & read.keys() - set(drawn))}
        taken, kept = {read[path].key for path in read.keys() - set(open_paths)}, set(self._kept)
        fresh = {
            p.key: path
            for path in open_paths
            if (p := read.get(path)) and p.key not in taken and p.digest not in self._learnt
        }
        candidates = [path for path in fresh.values() if path not in kept] or list(fresh.values())
        candidates = random.Random(len(rows)).sample(candidates, min(len(candidates), MOST_CANDIDATES))
        advice = learner.advice(scheme.task(), labelled, candidates, drawn, count)
        with self._lock:
            self._advice, self._queue, self._busy = advice, self._queue[:_SETTLED], len(waiting) > some
        return self._busy

    def suggest(self, count: int) -> list[str]:
        """Add the next photos to the table, with no labels."""
        self.think(count, max(MOST_CANDIDATES, 2 * count))
        how, paths = ("model", self._advice.chosen) if self._learner else ("random", self._kept)
        rows = self.table.rows
        paths = list(islice((path for path in paths if path not in rows and self._worth_showing(path)), count))
        self.table.update(
            {
                path: {"label": "", **dict.fromkeys(["grade"] * bool(self.scheme.form.beside), ""), CHOSEN_BY: how}
                for path in paths
            }
        )
        return paths

    def label(self, ids: Sequence[int], labels: Sequence[str], grade: str | None, in_grid: bool = False) -> None:
        self._change(ids, self.scheme.row(labels, grade), in_grid)

    def skip(self, ids: Sequence[int]) -> None:
        self._change(ids, {}, False)

    def _change(self, ids: Sequence[int], cells: Row, in_grid: bool) -> None:
        with self._lock:
            queued, rows, changes = {item.path: item for item in self._queue}, self.table.rows, dict[str, Row | None]()
            items = [queued.get(path := self.paths[at], Item(path, "grid" if in_grid else "model")) for at in ids]
            for item in items:
                for path in self._suspects[item.path].paths if item.path in self._suspects else [item.path]:
                    row = rows.get(path, {})
                    if cells:
                        changes[path] = row | cells | {CHOSEN_BY: "grid" if in_grid else item.chosen_by}
                    else:
                        changes[path] = row if row.get("label") else row | {CHOSEN_BY: _SKIPPED}
            self._undo.append((self.table.update(changes), items))
            self._passed |= {item.path for item in items}
            self._queue = [item for item in self._queue if item.path not in changes]
            self.changed.set()

    def undo(self) -> None:
        with self._lock:
            if self._undo:
                self.table.update(self._undo[-1][0])
                items = self._undo.pop()[1]
                self._passed -= {item.path for item in items}
                self._queue = [*items[: len(items) == 1], *(item for item in self._queue if item not in items)]
                self.changed.set()

    def add_class(self, name: str) -> None:
        with self._lock:
            if self.scheme.form.scale:
                raise PlantlitError("The grades are fixed; start again with --grades to change them.")
            self.scheme = self.scheme.having([name])

    def reopen(self, at: int) -> None:
        """Put a labelled photo first, to correct it."""
        with self._lock:
            path = self.paths[at]
            item = Item(path, self.table.rows.get(path, {}).get(CHOSEN_BY) or "given")
            self._queue = [item, *(other for other in self._queue if other.path != path)]

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        with self._lock:
            self._fill()
            rows, form = self.table.rows, self.scheme.form
            return {
                "classes": self.scheme.classes,
                "grades": form.beside,
                "several": form.several,
                "fixed": bool(form.scale),
                "queue": list(map(self._shown, self._queue[:4])),
                "labelled": sum(bool(row.get("label")) for row in rows.values()),
                "total": len(self.paths),
                "estimate": self._estimate(),
                "undoable": bool(self._undo),
                "thinking": bool(self._learner) and (self._busy or self.changed.is_set()),
            }

    def grid(self, label: str | None, labelled: bool) -> dict[str, Any]:
        """Photos that share a guess, the surest first; or those that are `labelled` so, the latest first."""
        with self._lock:
            rows = self.table.rows
            answers: dict[str, tuple[str, str | None]]
            if labelled:
                answers = {
                    path: (row["label"], None)
                    for path, row in reversed(list(rows.items()))
                    if row.get("label") and path in self._ids
                }
            else:
                blind = {item.path for item in self._queue if item.chosen_by == "random"}
                guesses = sorted(self._advice.guesses.values(), key=lambda guess: -(guess.confidence or 0))
                answers = {
                    g.path: (g.label or NONE, g.grade) for g in guesses if g.path not in rows and g.path not in blind
                }
            counts = Counter(name for name, _ in answers.values())
            label = label if label in counts else max(counts, key=counts.__getitem__, default=None)
            answer = next((answer for answer in answers.values() if answer[0] == label), (None, None))
            paths = [path for path, own in answers.items() if own == answer][: _MOST_SHOWN if labelled else _GRID]
            return {
                "choices": sorted(counts.items()),
                "label": label,
                "answer": self._worded({"label": label or "", "grade": answer[1] or ""}),
                "photos": [{"id": self._ids[path], "name": path} for path in paths],
            }

    def _fill(self) -> None:
        rows, queued = self.table.rows, {item.path for item in self._queue}

        def each(paths: Any, how: str | None) -> Iterator[Item]:
            for path in paths:
                if path not in queued and path not in self._passed:
                    queued.add(path)
                    yield Item(path, how or rows[path].get(CHOSEN_BY) or "given")

        def usable(path: str) -> bool:
            return path not in rows and self._worth_showing(path)

        doubted = each((p for p in self._suspects if rows.get(p, {}).get(CHOSEN_BY) != "audit"), "audit")
        lacking = ("label", "grade")[: 1 + bool(self.scheme.form.beside)]
        unfinished = each(
            (
                p
                for p, row in rows.items()
                if not all(map(row.get, lacking)) and row.get(CHOSEN_BY) != _SKIPPED and p in self._ids
            ),
            None,
        )
        drawn, chosen = each(filter(usable, self._kept), "random"), each(filter(usable, self._advice.chosen), "model")
        counts = Counter([*(row.get(CHOSEN_BY) for row in rows.values()), *(item.chosen_by for item in self._queue)])
        while len(self._queue) < _SETTLED + 2:
            due = not self._learner or _ONE_IN * (counts["random"] + 1) <= counts["random"] + counts["model"] + 1
            sources = (doubted, unfinished, drawn, chosen) if due else (doubted, unfinished, chosen)
            if not (item := next((item for source in sources for item in source), None)):
                return
            self._queue.append(item)
            counts[item.chosen_by] += 1

    def _worth_showing(self, path: str) -> bool:
        """Not if it can't be read, or if the model has learnt from it: its label would then check nothing."""
        if self._learner and path in self._learner.photos:
            photo = self._learner.photos[path]
            return photo is not None and photo.digest not in self._learnt
        if path not in self._digests:
            self._digests[path] = None
            with suppress(UnreadableError):
                self._digests[path] = digest_of(self.root / parse_path(path)[0])
        return self._digests[path] is not None and self._digests[path] not in self._learnt

    def _shown(self, item: Item) -> dict[str, Any]:
        row, guess = self.table.rows.get(item.path, {}), self._advice.guesses.get(item.path)
        suspect, guessed = self._suspects.get(item.path), None
        if item.chosen_by == "audit" and suspect:
            guessed = row | suspect.guess if suspect.guess else None
        elif guess and item.chosen_by != "random" and not row.get("label"):
            guessed = {"label": guess.label or NONE, "grade": guess.grade or ""}
        return {
            "id": self._ids[item.path],
            "name": item.path,
            "why": suspect.why if suspect else "Drawn at random, so no guess is shown" * (item.chosen_by == "random"),
            "now": self._worded(row),
            "guess": guessed and self._worded(guessed),
        }

    def _worded(self, row: Row) -> dict[str, Any] | None:
        answer = self.scheme.answer(row, whole=False)
        return {"labels": answer.labels, "grade": answer.grade} if answer else None

    def _estimate(self) -> dict[str, float] | None:
        """From the photos that were drawn at random, which the head never learns from."""
        rows = self.table.rows
        pairs = (
            (guess, self.scheme.answer(rows[path]))
            for path, guess in self._advice.guesses.items()
            if rows.get(path, {}).get(CHOSEN_BY) == "random"
        )
        right = [(guess.label, guess.grade) == (true.label, true.grade) for guess, true in pairs if true]
        if not right:
            return None
        low, high = wilson(accuracy := float(np.mean(right)), len(right))
        return {"accuracy": accuracy, "low": low, "high": high, "n": len(right)}
