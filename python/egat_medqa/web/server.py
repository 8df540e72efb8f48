"""Puts the application on a port."""

import atexit
import gc
import ipaddress
import logging
import socket
from typing import Any

import waitress

from ..ask import Answerer
from ..errors import InputError
from .app import MAX_REQUEST_BYTES, create_app


def listen(answerer: Answerer, host: str, port: int) -> tuple[Any, str]:
    """A Waitress server that accepts connections, to be `run()`, and its page's address."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from error
    ip, port = listener.getsockname()[:2]
    name = f"[{ip}]" if family == socket.AF_INET6 else ip
    # A site could otherwise read a local server's answers by pointing its own name at this machine.
    trusted = sorted({name, "localhost", host.lower()}) if ipaddress.ip_address(ip).is_loopback else None
    app = create_app(answerer, trusted)
    # The linker's tables are built on first use, which should not be a visitor's.
    answerer.explain(answerer.run.questions("dev")[0])
    # Otherwise the collector walks all that is loaded every few requests, which takes longer than an answer.
    gc.freeze()
    atexit.register(gc.unfreeze)  # Triton reports frozen objects as leaks
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # Up to this size a request is read, so that its sender gets the application's message and not a broken connection.
    server = waitress.create_server(app, sockets=[listener], max_request_body_size=64 * MAX_REQUEST_BYTES)
    return server, f"http://{name}:{port}"
