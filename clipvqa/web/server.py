"""The page's server. It listens on loopback, and sends no file but the page's own and small copies of photos."""

import errno
import json
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from clipvqa.errors import ClipVQAError, RowError, first_line
from clipvqa.photos.images import open_picture
from clipvqa.photos.thumbnails import small_jpeg
from clipvqa.web import ask, export, find, folder, review, state, teach, trust
from clipvqa.web.jobs import collecting
from clipvqa.web.workspace import Reply, Workspace

HOST, FIRST_PORT, MAX_UPLOAD = "127.0.0.1", 7860, 200_000_000
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
}
_NO_TOKEN = "Open the whole address that `clipvqa ui` printed. It is another at each start."
_ACTIONS: list[Callable[..., Reply]] = [state.state, state.pulse, folder.browse, folder.open_path, folder.scan]
_ACTIONS += [folder.change_questions, folder.trial, find.find, find.duplicates, review.rows, review.label]
_ACTIONS += [trust.figures, trust.draw, teach.teach, teach.rounds, teach.use_round, teach.carry, export.export]
_ACTIONS += [ask.ask, ask.heat, ask.upload]
_SIDES = {"": 300, "large": 900, "whole": 2400}


@contextmanager
def serving(space: Workspace, port: int | None) -> Iterator[str]:
    """The page's address. Its path is a token: a cookie would also go to other users' servers on other ports."""
    token = secrets.token_hex(24)
    with _listening(port) as listener:
        server = uvicorn.Server(uvicorn.Config(_app(space, token), log_level="error", lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        finally:
            server.should_exit = True
            for work in space.works.values():
                work.jobs.stop()
            thread.join(30)  # a request that is still in a model would abort the exit


@contextmanager
def in_browser(address: str) -> Iterator[None]:
    """Through a private file that leads there, since every user of the machine can read a browser's arguments."""
    with TemporaryDirectory(prefix="clipvqa-", ignore_cleanup_errors=True) as private:
        path = Path(private) / "open.html"
        path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">', "utf-8")
        webbrowser.open(path.as_uri())
        yield


def _listening(port: int | None) -> socket.socket:
    for number in [port] if port else range(FIRST_PORT, FIRST_PORT + 100):
        try:
            return socket.create_server((HOST, number))
        except OSError:
            continue
    raise ClipVQAError(f"Can't serve on port {port or FIRST_PORT}: it is in use. Give another --port.")


def _app(space: Workspace, token: str) -> Starlette:
    async def own_file(request: Request) -> Response:
        if not (path := _FILES.get(request.path_params.get("name", "index.html"))):
            return Response(status_code=404)
        return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])

    def photo(request: Request) -> Response:
        try:
            token = request.path_params["token"]
            image = (space.uploads.get(token) or open_picture(space.photo(token) or "")).decode()
        except RowError:
            return Response(status_code=404)
        side = _SIDES.get(request.url.query, _SIDES[""])
        return Response(small_jpeg(image, side), 200, _HEADERS | {"Cache-Control": "private, max-age=60"}, "image/jpeg")

    def route(action: Callable[..., Reply]) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            if "x-clipvqa" not in request.headers:  # which another site's page can't send
                return Response(status_code=403)
            if action is not ask.upload:
                return await run_in_threadpool(_reply, partial(action, space, **await request.json()))
            if int(request.headers.get("content-length", MAX_UPLOAD + 1)) > MAX_UPLOAD:
                return Response(status_code=413)
            name = unquote(request.headers["x-clipvqa"])
            return await run_in_threadpool(_reply, partial(action, space, name, await request.body()))

        return handle

    routes = [Route("/", own_file), Route("/static/{name}", own_file), Route("/photo/{token}", photo)]
    routes += [Route(f"/api/{action.__name__}", route(action), methods=["POST"]) for action in _ACTIONS]
    # Another site could point its own name at this machine, so only this machine's names are answered.
    guards = [Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]), Middleware(_guarded, token)]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], middleware=guards)


def _guarded(app: ASGIApp, /, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        given = scope["path"].removeprefix("/").partition("/")[0]
        is_owner = secrets.compare_digest(given.encode(), token.encode())
        await (app if is_owner else PlainTextResponse(_NO_TOKEN, 403))(scope, receive, send)

    return guard


def _reply(action: Callable[[], Reply]) -> Response:
    notices: list[str] = []
    try:
        with collecting(notices):
            reply = action() | {"notices": notices}
    except ClipVQAError as error:
        reply = {"fault": str(error), "field": getattr(error, "field", None)}
    except OSError as error:
        is_long = error.errno == errno.ENAMETOOLONG
        reply = {"fault": "That path is too long. Check it." if is_long else f"That failed: {first_line(error)}."}
    return Response(json.dumps(reply, allow_nan=False), headers=_HEADERS, media_type="application/json")
