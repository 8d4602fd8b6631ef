"""The labelling page's server: on loopback only, and all of it behind a token."""

import io
import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_from_directory
from werkzeug.serving import make_server

from plantlit.data.dataset import parse_path
from plantlit.data.photos.decode import decode
from plantlit.errors import PlantlitError
from plantlit.labelling.session import Session

_STATIC = Path(__file__).with_name("static")
_SIDES = {"small": 320, "large": 1400, "whole": 4096}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[str]:
    """Yields the page's address. Meanwhile one thread answers, and another refits the head."""
    token, stopped, failures = secrets.token_urlsafe(18), threading.Event(), list[str]()

    def think() -> None:
        while not stopped.is_set():
            try:
                more = session.think()
                failures.clear()
            except Exception as error:  # Labels can still be given, and the page says why no guesses come.
                more, failures[:] = False, [str(error) or type(error).__name__]
            if not more:
                session.changed.wait()
                session.changed.clear()

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # It would print each address, with the token.
    try:
        server = make_server("127.0.0.1", port, _app(session, token, failures), threaded=True)
    except (SystemExit, OverflowError):
        raise PlantlitError(f"The port {port} can't be used; choose another with --port.") from None
    threads = [threading.Thread(target=work, daemon=True) for work in (server.serve_forever, think)]
    for thread in threads:
        thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/{token}/"
    finally:
        stopped.set()
        session.changed.set()
        server.shutdown()
        for thread in threads:
            thread.join()


def _app(session: Session, token: str, failures: list[str]) -> Flask:
    app, page = Flask(__name__, static_folder=None), Blueprint("page", __name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=1 << 20)

    def photo_id(given: Any) -> int:
        return given if isinstance(given, int) and 0 <= given < len(session.paths) else abort(404)

    @page.url_value_preprocessor
    def check_token(endpoint: str | None, values: dict[str, Any] | None) -> None:
        if not secrets.compare_digest((values or {}).pop("token", "").encode(errors="replace"), token.encode()):
            abort(403)

    @page.get("/", defaults={"name": "index.html"})
    @page.get("/<name>")
    def static(name: str) -> Response:
        # Windows's registry may call a script plain text, which a browser then refuses to run.
        return send_from_directory(_STATIC, name, mimetype="text/javascript" if name.endswith(".js") else None)

    @page.get("/photo/<any(small, large, whole):size>/<int:at>")
    def photo(size: str, at: int) -> Response:
        (file, box), content, side = parse_path(session.paths[photo_id(at)]), io.BytesIO(), _SIDES[size]
        picture = decode(session.root / file, side // 2, box)[0].copy()
        picture.thumbnail((side, side))
        picture.save(content, "JPEG", quality=90)
        return Response(content.getvalue(), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    @page.get("/api/state")
    def state() -> dict[str, Any]:
        return session.state() | {"failure": next(iter(failures), None), "table": str(session.table.file)}

    @page.get("/api/grid")
    def grid() -> dict[str, Any]:
        return session.grid(request.args.get("label"), "labelled" in request.args)

    @page.post("/api/<any(label, skip, undo, class, reopen):action>")
    def act(action: str) -> dict[str, Any]:
        given = request.get_json()
        ids = [photo_id(at) for at in given.get("ids", ())]
        if action == "label":
            session.label(ids, list(map(str, given["labels"])), given.get("grade"), bool(given.get("grid")))
        elif action == "skip":
            session.skip(ids)
        elif action == "undo":
            session.undo()
        elif action == "class":
            session.add_class(str(given["name"]))
        else:
            session.reopen(ids[0])
        return state()

    @app.errorhandler(PlantlitError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        unsaved = f"That wasn't saved ({error}). If the table is open in a spreadsheet, close it there."
        return {"error": unsaved if isinstance(error, OSError) else str(error)}, 400

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    app.register_blueprint(page, url_prefix="/<token>")
    return app
