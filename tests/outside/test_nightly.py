"""The morning after some nightlies, on the local farm's dashboard."""

import os
import signal
import socket
import struct

from lab import wait_until
from pages import Pages
from selenium.webdriver.common.by import By


class Nightly(Pages):
    def night(self, *tests):
        return self.json("run", "--name", "nightly", "--flags", "", "--flags", "-Dbad=true", *tests)

    def open(self, address):
        self.browser.get(self.origin + address)

    def test_open_pages_follow_a_nightly_and_filters_narrow_all_of_them(self):
        broken = self.home / "broken"
        self.add_test("Old", 'if (Boolean.getBoolean("bad")) throw new Error("for long");')
        self.add_test("New", f'if (Files.exists(Path.of("{broken}"))) throw new IllegalStateException("tonight");')
        link = self.start("dashboard", "--port", "0").stdout.readline().strip()
        self.origin = link.split("/login")[0]
        first = self.night("suite")
        self.open("/campaigns/nightly")
        self.browser.get(link)
        self.assertIn(first["campaign"][:8], self.browser.title)

        # A night on which a test does not run does not end its row of failures.
        second = self.night("suite/New.java")
        broken.touch()
        last = self.night("suite")
        wait_until(lambda: self.texts("h1") == [f"nightly {last['campaign'][:8]} finished"])
        self.assertRegex(self.row("Causes", "for long"), r"\d{4}-\d\d-\d\d, 2 campaigns in a row$")
        self.assertRegex(self.row("Causes", "tonight"), "this campaign$")
        self.assert_fits("nightly")

        self.check_filters(first["campaign"], second["campaign"])
        self.check_timeouts_and_history(last)
        self.check_bad_addresses()

        self.open(f"/campaigns/{second['campaign']}")
        self.assertIn(f"a newer campaign of this name: nightly {last['campaign'][:8]}", self.text())
        self.kill_farm()
        self.jtfarm("extend", second["campaign"])
        wait_until(lambda: self.figures()["Runs"] == "4")
        self.jtfarm("delete", second["campaign"])
        wait_until(lambda: self.texts("#status") == ["This campaign has been deleted."])
        self.assert_fits("deleted")

    def check_filters(self, first, second):
        def totals():
            return [self.figures()[name] for name in ["Runs", "Failures", "Cells"]]

        self.assertEqual(totals(), ["4", "3", "4"])
        self.browser.find_element(By.NAME, "flags").send_keys("BAD")
        self.press("Apply")
        self.assertEqual(totals(), ["2", "2", "2 of 4"])
        self.assertRegex(self.row("Causes", "tonight"), "^1 .* New.java ")
        self.assertIn("1 of 1 runs, from 0 of 1", self.row("Changes", "tonight"))

        self.browser.find_element(By.NAME, "test").send_keys("old")
        self.choose("baseline", first)
        self.press("Apply")
        self.assertIn("/campaigns/nightly?", self.browser.current_url)
        self.assertEqual(totals(), ["1", "1", "1 of 4"])
        self.assertNotIn("tonight", self.text())
        self.assertIn(f"Against campaign {first[:8]}, in 1 cell", self.text())
        self.assert_fits("filtered")
        exported = self.download("json", "*.json").read_text()
        self.assertIn(first, exported)
        self.assertNotIn(second, exported, "that is the default baseline of one of the tests")

    def check_timeouts_and_history(self, last):
        (self.home / "other").mkdir()
        (self.home / "other/TEST.ROOT").touch()
        self.add_test("Old", "Thread.sleep(600_000);", "@build Old @run main/othervm/timeout=1 Old", suite="other")
        hung = self.json("run", "-timeoutFactor:2", "other")
        self.open(f"/campaigns/{hung['campaign']}/cells/0")
        self.assertIn("timeout, 2.0s", self.text())
        middle = "return ['line.limit', 'path.failed'].map(it => document.querySelector(it).getBBox()).map(it => it.y + it.height / 2)"
        line, cross = self.browser.execute_script(middle)
        self.assertEqual(cross, line)
        self.assert_fits("cell")
        self.follow("Timeout of")
        self.assert_fits("signature")
        self.click("[aria-label=Runs] a")
        self.assertEqual(self.figures()["Run by"], "jtreg")
        self.assert_fits("run")

        self.open("/history?test=oLD.j")
        self.assertEqual(self.texts("h2"), ["Old.java in other", "Old.java in suite"])
        self.assert_fits("history")
        self.follow("Flaky tests")
        self.assertEqual(self.texts("[aria-label='Flaky tests'] td:first-child"), ["New.java"])
        self.assert_fits("flaky")
        self.assertRegex(self.jtfarm("history", "ol"), r"Old.java +other .*\nOld.java +suite ")
        self.jtfarm("rules", "add", "--merge", "one cause", *[signature["id"] for signature in last["signatures"]])
        self.follow("Signatures")
        self.assertEqual(len(self.texts("tbody tr")), 2)
        self.assertRegex(self.row("Signatures", "one cause"), "^one cause 4 2 .* and 1 more$")
        self.assert_fits("signatures")

    def check_bad_addresses(self):
        unreadable = ["/campaigns/nightly/cells/x", "/campaigns/nightly?row=-1", "/?from=x", "/campaigns/%ff", "/logout"]
        missing = ["/campaigns/nightly/cells/9", "/campaigns/nightly/report/json?baseline=none", "/runs/x", "/x"]
        for title, addresses in [("That cannot be shown", unreadable), ("Not found", missing)]:
            for address in addresses:
                self.open(address)
                self.assertEqual(self.texts("h1"), [title], address)
        self.assert_fits("bad-address")
        self.open("/campaigns/nightly?row=4294967295&column=4294967295")
        self.assertEqual(len(self.texts(".heat tbody tr")), 2)

    def kill_farm(self):
        """Kills the process behind this lab's own socket, and waits until the open page has been served again."""
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.home / "data/local/api"))
            process, _, _ = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        os.kill(process, signal.SIGKILL)
        wait_until(lambda: self.browser.execute_script("return fetch('/workers').then(it => it.ok)"))
