"""A shared farm that is busy or short of workers, in the browser and on the command line."""

import platform
import shutil
import subprocess
from pathlib import Path

from lab import wait_until
from pages import Pages
from selenium.webdriver.common.by import By

JDK = Path(shutil.which("java")).resolve().parents[1]


class Waiting(Pages):
    def submit(self, name, *options, command="run"):
        on_workers = ["--jdk", f"worker:{JDK}", "--platform", platform.machine()]
        return self.jtfarm(command, "--detach", "--name", name, *on_workers, *options).strip()

    def watch(self, name):
        """The first line that `watch` prints."""
        return self.start("watch", name, stderr=subprocess.STDOUT).stdout.readline()

    def worker(self, name):
        return next((it for it in self.json("workers") if it["machine"]["name"] == name), {})

    def test_a_reader_signs_in_and_sees_why_campaigns_wait_and_what_workers_do(self):
        origin = self.start_farm("--slots", "1")
        leaving = self.start_worker("two", "--slots", "1")
        wait_until(lambda: self.worker("one") and self.worker("two"))
        self.jtfarm("workers", "drain", "two")
        # A worker that is told to stop finishes its run first.
        gate = self.home / "gate"
        self.addCleanup(gate.touch)
        self.add_test("Waits", f'while (!Files.exists(Path.of("{gate}"))) Thread.sleep(200);', "@run main/timeout=600 Waits")
        holder = self.submit("urgent", "--priority", "5", "--duration", "1h", "suite")
        # A free slot goes to whichever campaign is prepared first.
        wait_until(lambda: self.worker("one")["running"])
        queued = self.submit("behind", "suite")

        self.check_signing_in_and_out(origin, "/campaigns/behind?test=wai")
        self.assertIn(f"urgent {holder[:8]} (operator, priority 5); place 1 in the queue; starts in about", self.text())
        self.assertEqual(self.texts("h1 .badge"), ["waiting"])
        self.assert_fits("queued")
        self.check_reasons(holder, queued)
        self.assertIn("place 1 in the queue", self.watch("behind"))
        self.check_workers(leaving, holder)
        self.check_heat_map_of_a_comparison(origin)

        self.browser.get(f"{origin}/campaigns/behind")
        self.jtfarm("cancel", "urgent")
        wait_until(lambda: self.texts("h1 .badge") == ["running"])
        self.assertNotIn("in the queue", self.text())
        self.jtfarm("cancel", "behind")

    def check_signing_in_and_out(self, origin, address):
        link = self.json("token", "create", "reader", "--role", "viewer")["link"]
        self.browser.get(origin + address)
        self.assert_fits("sign-in")
        for typed, expected in [("wrong", "the token is unknown"), (link, "Sign out")]:
            self.browser.find_element(By.NAME, "token").send_keys(typed)
            self.press("Sign in")
            self.assertIn(expected, self.text())
        self.assertEqual(self.browser.current_url, origin + address)

        self.press("Sign out")
        self.browser.get(origin + address)
        self.assertIn("Not signed in", self.text())
        self.browser.get(link)
        self.assertEqual(self.browser.current_url, origin + address)

    def check_reasons(self, holder, queued):
        self.follow("Campaigns")
        link = self.browser.find_element(By.PARTIAL_LINK_TEXT, holder[:8])
        self.browser.execute_script("arguments[0].focus()", link)
        self.submit("sooner", "--priority", "2", "--duration", "2h", "suite")
        self.submit("picky", "--worker", "two", "suite")
        self.submit("labelled", "--label", "gpu", "suite")
        reasons = {
            "labelled": "the farm has no worker with the label gpu; giving up in",
            "picky": "worker two is drained; giving up in",
            queued[:8]: "place 2 in the queue",
        }
        wait_until(lambda: all(reason in self.row("Campaigns", name) for name, reason in reasons.items()))
        listed = self.jtfarm("list").replace("`", "")
        self.assertEqual([reason for reason in reasons.values() if reason not in listed], [])
        self.assertEqual(self.json("report", "behind")["waiting"][0]["behind"]["campaign"], holder)
        self.assertRegex(self.texts("tbody tr")[-1], "^urgent .* running .* left")
        self.assertEqual(self.browser.switch_to.active_element, link, "three rows have come in above it")
        self.assertIn(holder[:8], link.text)
        self.assert_fits("campaigns")
        self.jtfarm("cancel", "sooner")

    def check_workers(self, leaving, holder):
        self.follow("Workers")
        wait_until(lambda: f"one connected active 1 of 1 Waits.java for urgent {holder[:8]}" in self.row("Workers", "one c"))
        self.assertIn("connected drained 0 of 1", self.row("Workers", "two "))
        leaving.terminate()
        wait_until(lambda: "gone drained" in self.row("Workers", "two "))
        self.assertIn(self.worker("two")["last_seen"], self.row("Workers", "two "))
        self.assertEqual((self.figures()["Connected"], self.figures()["Busy slots"]), ("1 of 2", "1 of 1"))
        self.assertRegex(self.jtfarm("workers"), r"two +gone +drained +0 of 1[\s\S]*one +Waits.java +urgent")
        self.jtfarm("workers", "quarantine", "two", "--reason", "bad memory")
        wait_until(lambda: "gone quarantined bad memory" in self.row("Workers", "two "))
        self.assert_fits("workers")
        self.jtfarm("workers", "release", "two")
        wait_until(lambda: "worker two is gone" in self.jtfarm("list"))

    def check_heat_map_of_a_comparison(self, origin):
        for number in range(40):
            self.add_test(f"Test{number}", "")
        self.submit("compared", "--label", "gpu", "--b-flags", "-Xint", "suite", command="compare")
        self.browser.get(f"{origin}/campaigns/compared")
        self.assertEqual(self.texts(".heat thead .arm"), ["A", "B"])
        scroll = """const map = document.querySelector('.map'); map.scrollTop = 1000;
                    return [map.scrollTop, map.querySelector('thead').getBoundingClientRect().top - map.getBoundingClientRect().top]"""
        scrolled, heading = self.browser.execute_script(scroll)
        self.assertGreater(scrolled, 100)
        self.assertAlmostEqual(heading, 0, delta=3)
        self.assert_fits("comparison")
        self.assertIn("compare: so far: A failed 0 of 0 runs", self.jtfarm("list"))
