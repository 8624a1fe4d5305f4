"""The dashboard in headless Chromium."""

import shutil
import subprocess
from pathlib import Path

from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from lab import MARKUP, wait_until
from pages import Pages


class Dashboard(Pages):
    def assert_only_text(self):
        self.assertIn(MARKUP[:30], self.text())
        self.assertNotIn("\x1b", self.text())
        self.assertNotEqual(self.browser.title, "taken")
        self.assertEqual(self.browser.find_elements(By.CSS_SELECTOR, "img, body script"), [])

    def test_a_viewer_watches_a_campaign_and_goes_from_its_heat_map_to_a_recording(self):
        origin = self.start_farm()
        gate = self.home / "gate"
        self.add_test("Waits", f'while (!Files.exists(Path.of("{gate}"))) Thread.sleep(20); if (Boolean.getBoolean("bad")) throw new Error("bad");')
        campaign = self.jtfarm("run", "--detach", "--jfr", "-n", "3", "--flags", "", "--flags", "-Dbad=true", "suite").strip()

        self.browser.get(f"{origin}/campaigns/{campaign}")
        self.assertIn("Not signed in", self.text())
        worker_token = (self.home / "farm/worker.join").read_text().split("/")[4]
        self.browser.get(f"{origin}/login?token={worker_token}")
        self.assertIn("Not allowed", self.text())
        self.browser.get(self.json("token", "create", "reader", "--role", "viewer")["link"])
        self.assertEqual(self.browser.current_url, f"{origin}/campaigns/{campaign}")
        self.browser.get_log("browser")

        self.assertIn("0 of 6", self.text())
        self.browser.find_element(By.NAME, "test").send_keys("wai")
        gate.touch()
        wait_until(lambda: self.texts("h1 .badge") == ["finished"])
        self.assertIn("✕ 3/3", self.text())
        self.assertEqual(self.browser.switch_to.active_element.get_attribute("value"), "wai", "a reload would have lost this")

        self.browser.switch_to.active_element.send_keys(Keys.TAB, "bad", Keys.ENTER)
        wait_until(lambda: "flags=bad" in self.browser.current_url and "✓ 0/3" not in self.text())
        self.click(".heat td.l4 a")
        self.assertEqual(len(self.browser.find_elements(By.CSS_SELECTOR, "path.failed")), 3)
        self.follow("Error: bad")
        self.click("[aria-label=Runs] a")
        self.assertIn("-javaoption:-Dbad=true", self.text())
        self.assertIn("Summary of", self.text())
        recording = self.download(".jfr", "*.jfr")
        jfr = Path(shutil.which("java")).resolve().with_name("jfr")
        self.assertIn("jdk.JVMInformation", subprocess.run([jfr, "summary", recording], check=True, capture_output=True, text=True).stdout)
        self.follow("Workers")
        self.assertIn("1 of 1", self.text())
        self.assertEqual(self.browser.get_log("browser"), [], "nothing was blocked or missing")

        self.jtfarm("token", "revoke", "reader")
        wait_until(lambda: "You are signed out" in self.text())
        self.browser.refresh()
        self.assertIn("Not signed in", self.text())

    def test_markup_and_escape_codes_show_as_text_on_the_local_farm(self):
        self.add_hostile_test()
        report = self.json("run", "--name", MARKUP, "--flags", f'"-Dx={MARKUP}"', "suite")
        link = self.start("dashboard", "--port", "0").stdout.readline().strip()
        origin, campaign = link.split("/login")[0], f"/campaigns/{report['campaign']}"
        for address in ["/", "/login?token=guess"]:
            self.browser.get(origin + address)
            self.assertIn("Open the link", self.text())
        self.browser.get(link)
        signature = report["signatures"][0]
        pages = ["/", campaign, f"{campaign}/cells/0", f"{campaign}/signatures/{signature['id']}", "/signatures", "/history?test=Hostile"]
        for page in [*pages, f"/history?test={MARKUP}", f"/runs/{signature['example_run']}"]:
            with self.subTest(page):
                self.browser.get(origin + page)
                self.assert_only_text()
        self.assertIn(r"\u{1b}[31m", self.text())
        self.assertIn(MARKUP, self.download("page.html", "page.html").read_text())
        self.assert_only_text()

        (self.home / "report.html").write_text(self.jtfarm("report", "--format", "html"))
        self.browser.get((self.home / "report.html").as_uri())
        self.assert_only_text()
