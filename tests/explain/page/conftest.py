"""The page, in headless Chromium."""

import functools
import itertools
import shutil
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from egat_medqa.ask import Answerer
from egat_medqa.web.app import create_app

from .user import LAPTOP, PATIENCE, User

RUNS = {"egat": (), "gat": ("--gnn", "gat"), "lifted": ("--lift-edges",), "hops": ("--subgraph", "hops")}
_visits = itertools.count()


@pytest.fixture(scope="package")
def page():
    """One tab serves all tests, since opening one takes longer than most of them."""
    if not shutil.which("chromium"):
        pytest.skip("the page's tests need chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        page.set_default_timeout(PATIENCE)
        yield page
        browser.close()


@pytest.fixture(scope="package")
def serve():
    """Serves each run's folder once, and returns its answerer and address."""
    with ExitStack() as servers:

        @functools.cache
        def start(folder):
            answerer = Answerer(folder)
            server = make_server("127.0.0.1", 0, create_app(answerer), threaded=True)
            threading.Thread(target=server.serve_forever).start()
            servers.callback(server.shutdown)
            return answerer, f"http://127.0.0.1:{server.port}/"

        yield start


@pytest.fixture
def visit(page, serve):
    """Opens a run's page. A script error, a breach of the page's policy or a request to another host fails the test."""
    problems = []
    watchers = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda line: "Failed to load resource" in line.text or problems.append(line.text),
        "response": lambda reply: reply.status != 404 or problems.append(reply.url),
        "request": lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url),
    }
    for event, watcher in watchers.items():
        page.on(event, watcher)

    def open_page(folder):
        answerer, address = serve(folder)
        page.set_viewport_size(LAPTOP)
        # A new address has no saved view, and so the page starts afresh.
        address += f"?visit={next(_visits)}"
        page.goto(address)
        page.wait_for_selector("main:not([inert])")
        return User(page, answerer, address)

    yield open_page
    page.unroute_all()
    for event, watcher in watchers.items():
        page.remove_listener(event, watcher)
    assert not problems


@pytest.fixture(params=RUNS)
def user(request, visit, trained):
    """On each kind of run."""
    return visit(trained(*RUNS[request.param]))


@pytest.fixture(params=[name for name in RUNS if name != "gat"])
def egat_user(request, visit, trained):
    """On each kind of run that shows attention."""
    return visit(trained(*RUNS[request.param]))


@pytest.fixture
def default_user(visit, trained):
    return visit(trained())
