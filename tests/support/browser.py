"""Drives the Chromium that is installed on the machine. Playwright downloads none."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import sync_playwright

from tests.support.command import missing

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
# Only loopback resolves, so a page that did ask for something else would be noticed without reaching it.
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def chromium():
    path = os.environ.get("SCHEDAUDIT_TEST_BROWSER") or next(filter(None, map(shutil.which, _NAMES)), None)
    if not path:
        missing("install Chromium, or name it in SCHEDAUDIT_TEST_BROWSER")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path,
            args=[*_QUIET, _LOOPBACK_ONLY],
            chromium_sandbox=os.geteuid() != 0,  # Chromium refuses to start its sandbox as root
        )
        try:
            yield browser
        finally:
            browser.close()


def follow(page, selector):
    with page.expect_navigation():
        page.locator(selector).first.click()


def parameters(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}


@contextmanager
def tab(browser, **options):
    """A page that notes its requests in `.requests_made`. A script error, a dialog or a blocked load fails the test."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options})
    page = context.new_page()
    page.requests_made, problems = [], []
    page.on("request", lambda request: page.requests_made.append(request.url))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    try:
        yield page
    finally:
        context.close()
    assert not problems
