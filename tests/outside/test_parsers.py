"""What other programs make of the exports and the metrics."""

import csv
import io
import ssl
import subprocess
import urllib.error
import urllib.request

from junitparser import Failure, JUnitXml, Skipped

from lab import MARKUP, Lab


class Parsers(Lab):
    def test_junit_and_csv(self):
        self.add_hostile_test()
        self.add_test("Passes", "")
        self.jtfarm("run", "-n", "2", "--flags", "-ea", "--flags", "-XX:+NoSuchFlag", "suite")
        xml = JUnitXml.fromstring(self.jtfarm("report", "--format", "junit").encode())
        cases = [case for suite in xml for case in suite]
        kinds = [(case.name, [type(result) for result in case.result]) for case in cases]
        self.assertEqual(kinds, [("Hostile.java", [Failure]), ("Passes.java", []), ("Hostile.java", [Skipped]), ("Passes.java", [Skipped])])
        self.assertEqual((xml.tests, xml.failures, xml.errors, xml.skipped), (4, 1, 0, 2))
        self.assertIn(MARKUP, cases[0].result[0].text)
        self.assertIn(MARKUP, cases[0].system_out)

        rows = list(csv.DictReader(io.StringIO(self.jtfarm("report", "--format", "csv"))))
        self.assertEqual([(row["flags"], row["failed"], row["rate"]) for row in rows[:2]], [("'-ea", "2", "1"), ("'-ea", "0", "0")])

    def test_metrics(self):
        origin = self.start_farm()
        self.add_test("Passes", "")
        self.jtfarm("run", "-n", "3", "suite")
        self.jtfarm("run", "-n", "7", "--detach", "--label", "absent", "--jdk", "worker:/jdk", "--platform", "aarch64", "suite")
        token = (self.home / "farm/viewer.join").read_text().split("/")[4]
        context = ssl.create_default_context(cafile=self.home / "farm/ca.pem")
        with self.assertRaisesRegex(urllib.error.HTTPError, "401"):
            urllib.request.urlopen(f"{origin}/metrics", context=context)
        request = urllib.request.Request(f"{origin}/metrics", headers={"Authorization": f"Bearer {token}"})
        metrics = urllib.request.urlopen(request, context=context).read().decode()
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
        for line in ['queued_runs{platform="aarch64"} 7', 'runs_total{outcome="passed"} 3', 'workers{state="active"} 1']:
            self.assertIn(f"jtfarm_{line}", metrics.splitlines())
