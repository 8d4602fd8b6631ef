"""`plantlit preview`"""

import argparse
import mimetypes
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from plantlit.cli.main import COMMANDS
from plantlit.errors import PlantlitError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("plantlit preview", description=COMMANDS["preview"])
    parser.add_argument("folder", type=Path, help="What `plantlit export --format app` wrote.")
    parser.add_argument("--port", type=int, default=8321, help="The browser keeps the app's records by its port.")
    parser.add_argument("--browser", choices=("true", "false"), default="true", help="Open it in a browser.")
    given = parser.parse_args(arguments)
    if not (given.folder / "app.json").is_file():
        raise PlantlitError(f"There is no app in {given.folder}; write one with `plantlit export RUN --format app`.")
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say otherwise.
    try:
        server = ThreadingHTTPServer(("127.0.0.1", given.port), partial(_Quiet, directory=given.folder))
    except (OSError, OverflowError):
        raise PlantlitError(f"The port {given.port} can't be used; choose another with --port.") from None
    with server, suppress(KeyboardInterrupt):
        print(f"Stop with Ctrl-C. The app is at {(address := f'http://127.0.0.1:{server.server_port}/')}", flush=True)
        if given.browser == "true":
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *values: object) -> None:
        pass
