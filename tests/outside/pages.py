"""A lab with a browser, and ways to read and work its pages."""

import os

from lab import Lab, browser, wait_until
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

WIDTHS = {"phone": 390, "desk": 1280}


class Pages(Lab):
    def setUp(self):
        super().setUp()
        self.browser = browser(self.home / "downloads")
        self.addCleanup(self.browser.quit)
        self.browser.set_window_size(WIDTHS["desk"], 900)

    def text(self):
        return self.browser.execute_script("return document.body.textContent")

    def click(self, selector):
        self.browser.find_element(By.CSS_SELECTOR, selector).click()

    def follow(self, words):
        self.browser.find_element(By.PARTIAL_LINK_TEXT, words).click()

    def download(self, words, pattern):
        self.follow(words)
        return wait_until(lambda: next((self.home / "downloads").glob(pattern), None))

    def texts(self, selector):
        """Read in one step, since a live page may change between two."""
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText.replace(/\\s+/g, ' ').trim())"
        return self.browser.execute_script(script, selector)

    def row(self, table, words):
        return next((row for row in self.texts(f"[aria-label='{table}'] tbody tr") if words in row), "")

    def figures(self):
        return dict(zip(self.texts(".figures dt"), self.texts(".figures dd"), strict=True))

    def choose(self, name, value):
        Select(self.browser.find_element(By.NAME, name)).select_by_value(value)

    def press(self, words):
        """Sends a form, and waits for the page that answers."""
        self.browser.execute_script("window.isOld = true")
        self.browser.find_element(By.XPATH, f"//button[.='{words}']").click()
        wait_until(lambda: self.browser.execute_script("return !window.isOld && document.readyState == 'complete'"))

    def assert_fits(self, name):
        """The page is no wider than a phone or a desk's screen. JTFARM_SCREENSHOTS names a directory for its pictures."""
        for screen, width in WIDTHS.items():
            metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
            self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
            size = "const it = document.documentElement; return [it.scrollWidth, it.scrollHeight]"
            page_width, page_height = self.browser.execute_script(size)
            if directory := os.environ.get("JTFARM_SCREENSHOTS"):
                self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {**metrics, "height": page_height})
                self.browser.save_screenshot(f"{directory}/{name}-{screen}.png")
                self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
            self.assertLessEqual(page_width, width, f"{name} on a {screen}")
