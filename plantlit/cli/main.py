"""The `plantlit` command."""

import argparse
import gc
import os
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from types import ModuleType
from typing import NoReturn

from plantlit.errors import PlantlitError
from plantlit.machine import keep_freed_memory

COMMANDS = {
    "label": "Label or correct photos on a local page, starting with those that a model would learn most from.",
    "fit": "Train a model on labelled photos, test it, and write a run folder.",
    "tune": "Search a method's settings on validation, and fit the best.",
    "test": "Score a model on other labelled photos.",
    "predict": "Classify photos.",
    "explain": "Draw where in each photo a model saw its evidence.",
    "audit": "Look for copies, leaks, wrong labels and shortcuts in a set of photos.",
    "compare": "Set runs side by side, on their own test photos or on others.",
    "export": "Write a model as one ONNX file, or as an app that works on a phone with no network.",
    "preview": "Try an exported app on this computer.",
    "plugins": "List the data modules, methods, networks and callbacks that are installed.",
    "new-crop": "Write a plugin package for a new crop.",
}


def run(arguments: list[str], own_process: bool = False) -> None:
    """In its `own_process`, a command may change for good what no library should."""
    parser = argparse.ArgumentParser(
        "plantlit",
        description="From labelled crop photos to a classifier that can be trusted.",
        epilog="Start with: plantlit fit --data.root PHOTOS --out RUN. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"plantlit {version('plantlit')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1] or ["--help"]).command
    name = f"plantlit.cli.{command.replace('-', '_')}"
    (_take_over(name) if own_process else import_module(name)).main(arguments[1:])


def _take_over(command: str) -> ModuleType:
    # Importing torch makes a million objects that all stay; collecting among them costs a fifth of the time.
    gc.disable()
    module = import_module(command)
    gc.freeze()
    gc.enable()
    keep_freed_memory()
    if pillow := sys.modules.get("PIL.Image"):
        pillow.MAX_IMAGE_PIXELS = None  # type: ignore[attr-defined]  # The decoder has its own limit.
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(0)  # The work is already spread over the cores, a photo to each.
    return module


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows would get the local code page.
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        run(sys.argv[1:], own_process=True)
    except PlantlitError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        _fail("Stopped.", 130)
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        if not error.strerror:
            raise
        _fail(f"{error.strerror}{f': {error.filename}' if error.filename else ''}.")
    except RuntimeError as error:
        if "out of memory" not in str(error) and "can't allocate memory" not in str(error):
            raise
        _fail("The device ran out of memory; lower --data.batch_size or --data.image_size.")
    gc.freeze()  # Or Python would look for garbage among all that is left, as it exits.


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"plantlit: {message}", file=sys.stderr)
    sys.exit(status)
