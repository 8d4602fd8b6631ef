"""Putting grades in order."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from plantlit.data.classes import class_key
from plantlit.errors import PlantlitError, some, suggest

_MOST = 100
_NUMBERED = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?(?:[eE][-+]\d\d?)?)(.*)")


def numbers_of(names: Sequence[str]) -> list[float] | None:
    """Those of names such as `2`, `0,5`, `25%`, `grade_3` or `1 mild`, if all have the same words before the number."""
    found = [match for name in names if (match := _NUMBERED.fullmatch(unicodedata.normalize("NFKC", name)))]
    if len(found) < len(names) or len({class_key(match[1].lower()) for match in found}) != 1:
        return None
    return [float(match[2].replace(",", ".")) for match in found]


def ordered(written: Collection[str], given: Sequence[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The grades from the lowest, and the grade that each written name stands for."""
    grades = list(given or sorted({_key(name): name for name in sorted(written, key=lambda n: (-len(n), n))}.values()))
    if len(grades) > _MOST:
        raise PlantlitError(
            f"There are {len(grades)} different grades, such as {some(grades, 3)}, and at most {_MOST} can be learnt; "
            "round them to the steps of a scale."
        )
    if not given:
        if not (numbers := numbers_of(grades)) or len(set(numbers)) < len(numbers):
            raise PlantlitError(
                f"The order of the grades {some(grades, 12)} isn't plain from their numbers; list them from the "
                "lowest, as in --data.grades '[none, low, high]'."
            )
        grades = [name for _, name in sorted(zip(numbers, grades, strict=True))]
    known = {_key(name): name for name in grades}
    if len(known) < len(grades):
        raise PlantlitError(f"--data.grades names a grade twice ({some(grades, 12)}); give each once.")
    if strange := sorted(name for name in written if _key(name) not in known):
        raise PlantlitError(f"The grade {strange[0]!r} isn't on the scale; {suggest(strange[0], grades)}")
    return tuple(grades), {name: known[_key(name)] for name in written}


def _key(name: str) -> str:
    """`0.5`, `0,50` and `00.5` are one grade."""
    found = _NUMBERED.fullmatch(unicodedata.normalize("NFKC", name))
    return class_key(f"{found[1]}{float(found[2].replace(',', '.'))}{found[3]}" if found else name)
