"""Headless Chromium, and a plain HTTP client, for the console."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from urllib.parse import urlencode

from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness import programs
from harness.plant import Service
from harness.process import LOOPBACK, PATIENCE_S

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = ("--disable-gpu", "--disable-quic")


def chromium() -> str:
    """`TAKT_TEST_CHROMIUM`, or one on the PATH. Root on Debian gets it installed."""

    def find() -> str | None:
        found = (shutil.which(name) for name in NAMES)
        return os.environ.get("TAKT_TEST_CHROMIUM") or next(filter(None, found), None)

    if not find() and os.geteuid() == 0 and shutil.which("apt-get"):
        programs.apt_install("chromium")
    if not (program := find()):
        raise RuntimeError("install Chromium, or name it in TAKT_TEST_CHROMIUM")
    return program


@contextmanager
def run_browser() -> Iterator[Browser]:
    """It runs an event loop in this thread, so start servers that install themselves first."""
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=FLAGS)


def address(service: Service) -> str:
    return f"http://{LOOPBACK}:{service.http_port}"


def visit(browser: Browser, url: str, faults: list[str]) -> Page:
    """A new visitor. Errors of scripts, breaches of the policy and dialogs go to `faults`."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_S * 1000)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: faults.extend([line.text] * ("Security Policy" in line.text)))
    page.goto(url)
    return page


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    text: str


def ask(
    service: Service,
    path: str,
    form: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Answer:
    """A GET, or with `form` a POST. It follows no redirect."""
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    with closing(HTTPConnection(LOOPBACK, service.http_port, timeout=PATIENCE_S)) as link:
        if form is None:
            link.request("GET", path, headers=dict(headers or {}))
        else:
            link.request("POST", path, urlencode(form), {**kind, **(headers or {})})
        response = link.getresponse()
        return Answer(response.status, response.headers, response.read().decode())
