"""Opens the product's pages in the Chromium that is on the PATH."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

TIMEOUT_MS = 60_000


@contextmanager
def open_chromium_page(width=1280, height=800, **options):
    """Yield a page that can resolve only loopback hosts. A script error fails the test."""
    executable = shutil.which("chromium")
    assert executable, "these tests need chromium on the PATH"
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.*"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=[only_loopback])
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(TIMEOUT_MS)
        errors = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        try:
            yield page
        finally:
            browser.close()
        assert not errors
