"""The routes: the page's files, and the JSON that it asks for."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

import flask
from pydantic import BaseModel, ConfigDict, ValidationError
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, UnsupportedMediaType

from ..ask import Answerer
from ..errors import InputError
from ..explain.results import to_json
from ..explain.sheets import lists_options, read_sheet
from ..questions import Question
from .overview import overview

MAX_REQUEST_BYTES = 1 << 20
MAX_OPTIONS = 50
"""Fewer than a file may have, because every other request waits for this one."""
PATHS = 30

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Sheet(_Request):
    text: str


class _Ask(_Request):
    id: str | int | None = None
    question: Any = None
    options: Any = None
    answer_idx: str | None = None
    without: list[str] = []

    def checked(self) -> Question:
        if isinstance(self.options, list | dict) and not 2 <= len(self.options) <= MAX_OPTIONS:
            raise InputError(f"the page takes 2 to {MAX_OPTIONS} options, and this has {len(self.options):,}")
        return Question.of(self.question, self.options, answer_label=self.answer_idx, id=self.id)


class _Neighbours(_Ask):
    option: str
    edge: str
    inverse: bool = False


_Body = TypeVar("_Body", bound=_Request)


def _body(kind: type[_Body]) -> _Body:
    # Another site's page cannot send this content type without the browser asking first.
    if not flask.request.is_json:
        raise UnsupportedMediaType("the request's Content-Type must be application/json")
    try:
        return kind.model_validate_json(flask.request.get_data())
    except RequestEntityTooLarge:
        raise RequestEntityTooLarge(f"the request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError("".join(f"{name!s:.60}: " for name in first["loc"][:1]) + first["msg"]) from None


def _json(result: Any, status: int | None = None) -> flask.Response:
    return flask.Response(to_json(result), status, mimetype="application/json")


def create_app(answerer: Answerer, trusted_hosts: Sequence[str] | None = None) -> flask.Flask:
    """A WSGI application. With `trusted_hosts`, it refuses a request that is addressed to another name."""
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    run = overview(answerer.run)

    # Flask's own TRUSTED_HOSTS never matches an IPv6 address.
    @app.before_request
    def check_host() -> None:
        if trusted_hosts and re.sub(r":\d+$", "", flask.request.host.lower()) not in trusted_hosts:
            raise InputError(f"this server answers only at {' or '.join(trusted_hosts)}")

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/api/run")
    def describe_run() -> flask.Response:
        return _json(run)

    @app.post("/api/sheet")
    def sheet() -> flask.Response:
        text = _body(_Sheet).text
        return _json(read_sheet(text).to_json() if lists_options(text) else None)

    @app.post("/api/check")
    def check() -> flask.Response:
        return _json(_body(_Ask).checked().to_json())

    @app.post("/api/ask")
    def ask() -> flask.Response:
        body = _body(_Ask)
        return _json(answerer.explain(body.checked(), without=body.without, paths=PATHS))

    @app.post("/api/neighbours")
    def neighbours() -> flask.Response:
        body = _body(_Neighbours)
        return _json(
            answerer.neighbours(body.checked(), body.option, body.edge, inverse=body.inverse, without=body.without)
        )

    @app.errorhandler(InputError)
    def bad_input(error: InputError) -> flask.Response:
        return _json({"error": str(error)}, 400)

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> flask.Response:
        return _json({"error": error.description}, error.code)

    @app.after_request
    def confine(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return app
