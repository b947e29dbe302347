"""The example service on loopback, and its page in a browser."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from samples import MULTI30K, ROOT, captions

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="hands a socket to the server")
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "app:app",
            "--fd",
            str(listener.fileno()),
            "--log-level",
            "error",
        ]
        folder = ROOT / "examples" / "service"
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | {"S2S_BUNDLE": str(MULTI30K)}, pass_fds=[listener.fileno()]
        ) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
            server.terminate()


def test_it_answers_many_callers_at_once(address, fast):
    def ask(text):
        request = urllib.request.Request(
            address + "translate", json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=60
        ) as response:
            return json.load(response)["translations"]

    lines = captions(12)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, lines)) == [[found.text] for found in fast.translate_batch(lines)]


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_what_is_typed_into_the_page_stays_text(address):
    playwright = pytest.importorskip("playwright.sync_api")
    markup = "<img src=x onerror=\"document.title='changed'\"><b>Hund</b>"
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=BROWSER, args=OFFLINE).new_page()
        page.goto(address)
        page.get_by_label("Your text").fill(f"Ein Hund.\n{markup}")
        page.get_by_role("button").click()
        playwright.expect(page.locator("td")).to_have_count(4)
        assert page.locator("td").all_text_contents()[:3] == ["Ein Hund.", "A dog.", markup]
        assert (page.title(), page.locator("img, b").count()) == ("Translate", 0)

        page.get_by_label("Your text").fill("Hund " * 2000)
        page.get_by_role("button").click()
        playwright.expect(page.get_by_role("alert")).to_contain_text("the limit")
