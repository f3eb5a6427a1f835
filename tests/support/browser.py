"""Debian's Chromium, driven by Playwright, on a swarm's dashboard."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@contextmanager
def chromium():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        source, library = Path(__file__).with_name("steady_network.c"), f"{folder}/steady_network.so"
        subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
        env = {**os.environ, "LD_PRELOAD": library}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), env=env)
        try:
            yield browser
        finally:
            browser.close()


class Visitor:
    """One browser profile. It keeps every console error, and every request that leaves the swarm."""

    def __init__(self, browser, swarm, **options):
        self.swarm, self.problems = swarm, []
        defaults = {"viewport": {"width": 1360, "height": 820}, "reduced_motion": "reduce"}
        self.context = browser.new_context(**{**defaults, **options})
        self.context.set_default_timeout(20_000)
        self.context.on("console", lambda line: line.type == "error" and self.problems.append(line.text))
        self.context.on("weberror", lambda error: self.problems.append(str(error.error)))
        self.context.on("request", self._check_request)
        self.page = self.context.new_page()

    def _check_request(self, request):
        if not request.url.removeprefix("blob:").startswith(self.swarm.url):
            self.problems.append(f"a request for {request.url}")

    def sign_in(self):
        self.page.goto(self.swarm.json("dashboard")["url"])
        expect(self.page.get_by_role("heading", name="Swarm", exact=True)).to_be_visible()
        return self.page

    def go(self, address):
        self.page.goto(f"{self.swarm.url}/#{address}")

    def press(self, name):
        """Clicks the button with this name, in the open dialog if there is one."""
        dialog = self.page.locator("dialog[open]").last
        (dialog if dialog.count() else self.page).get_by_role("button", name=name, exact=True).click()

    def expect_failed_requests(self):
        """The browser itself logs each refused or broken request, which the test has just brought about."""
        self.problems[:] = [text for text in self.problems if not text.startswith("Failed to load resource")]
