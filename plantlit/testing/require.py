"""Assertions that hold under `python -O` too."""

import pickle


def require(holds: object, advice: str) -> None:
    if not holds:
        raise AssertionError(advice)


def require_pickles(thing: object) -> None:
    try:
        pickle.loads(pickle.dumps(thing))
    except Exception as error:
        raise AssertionError(
            f"{type(thing).__name__} can't be pickled ({error}), so it can't reach another process. Keep no lambda, "
            "local class, lock or open file on it; use module-level functions, and open files when they are needed."
        ) from error
