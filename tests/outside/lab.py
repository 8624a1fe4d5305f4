"""A suite, a real farm and a headless browser, all thrown away afterwards."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

JTFARM = os.environ.get("JTFARM", str(Path(__file__).resolve().parents[2] / "target/debug/jtfarm"))
MARKUP = "<img src=x onerror=document.title='taken'><script>document.title='taken'</script>"


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.1)
    return found


def browser(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    for flag in ["--headless", *quiet.split(), *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    # The farm has a CA of its own.
    options.accept_insecure_certs = True
    # The password manager's prompts would take the keyboard after a sign-in.
    no_passwords = {"credentials_enable_service": False, "profile.password_manager_leak_detection": False}
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads), **no_passwords})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver")))


class Lab(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.environment = {**os.environ, "JTFARM_DATA_DIR": str(self.home / "data"), "JTFARM_COORDINATOR": ""}
        (self.home / "suite").mkdir()
        (self.home / "suite/TEST.ROOT").touch()

    def add_test(self, name, body, tags="", suite="suite"):
        source = "/* @test %s */ import java.nio.file.*; public class %s { public static void main(String[] a) throws Exception { %s } }"
        (self.home / f"{suite}/{name}.java").write_text(source % (tags, name, body))

    def add_hostile_test(self):
        text = MARKUP + r"\033[31m ]]> \ufffe"
        self.add_test("Hostile", f'System.out.println("{text}"); Files.writeString(Path.of("page.html"), "{text}"); throw new Error("{text}");')

    def jtfarm(self, *arguments, **options):
        done = subprocess.run([JTFARM, *arguments], cwd=self.home, env=self.environment, capture_output=True, text=True, **options)
        self.assertIn(done.returncode, [0, 1], done.stderr)
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.jtfarm("--json", *arguments))

    def start(self, *arguments, stderr=subprocess.DEVNULL):
        pipes = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
        process = self.enterContext(subprocess.Popen([JTFARM, *arguments], cwd=self.home, env=self.environment, **pipes))
        self.addCleanup(process.terminate)
        return process

    def start_worker(self, name, *options):
        return self.start("worker", "--join", "farm/worker.join", "--data-dir", f"worker-{name}", "--name", name, *options)

    def start_farm(self, *worker_options):
        """Later commands go to this farm. Returns its address."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.jtfarm("init", "farm", "--address", f"localhost:{port}")
        self.start("coordinator", "farm", "--listen", f"127.0.0.1:{port}")
        self.start_worker("one", *worker_options)

        def is_up():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_up)
        self.jtfarm("login", input=(self.home / "farm/operator.join").read_text())
        self.environment["JTFARM_COORDINATOR"] = f"localhost:{port}"
        return f"https://localhost:{port}"
