"""Serving the stock optuna-dashboard on this computer alone."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from mcvopt.api.inputs import quiet_optuna
from mcvopt.errors import InputError
from mcvopt.search.storage import Location, open_storage

_LOOPBACK = "127.0.0.1"


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _SilentHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """An open page asks for news every few seconds, which would fill the terminal."""


@contextmanager
def dashboard_server(location: Location, port: int) -> Iterator[WSGIServer]:
    """A server for a database, bound to a loopback port (0 for any) but not yet serving."""
    with quiet_optuna(), open_storage(location) as storage:
        try:
            server = _Server((_LOOPBACK, port), _SilentHandler)
        except OSError as error:
            raise InputError(
                f"cannot listen on port {port}: {error.strerror}. Give --port another number, or "
                "0 for any free port."
            ) from None
        with server:
            from optuna_dashboard import wsgi

            server.set_app(_for_local_names(wsgi(storage)))
            yield server


def _for_local_names(app: WSGIApplication) -> WSGIApplication:
    """The dashboard has no login, so a web site that points its own name here is turned away."""

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ.get("HTTP_HOST", _LOOPBACK).split(":")[0] in (_LOOPBACK, "localhost"):
            return app(environ, start_response)
        start_response("403 Forbidden", [("Content-Type", "text/plain")])
        return [b"Open the dashboard at 127.0.0.1 or localhost, through an SSH tunnel if need be."]

    return guarded
