#!/usr/bin/env python3
"""Measures how much of the slots' time goes to the test's own JVMs in a hunt's first minute, from empty caches."""

import argparse
import re
import tempfile
import time
from pathlib import Path

from common import jtfarm, setting

SLOTS = 2
ROWS = {
    "othervm": ["jdk/java/lang/Boolean/Factory.java"],
    "requires": ["jdk/java/lang/management/ManagementFactory/DefaultManagementProviderTest.java"],
    "make-test": ["jdk/java/lang/Boolean/Factory.java", "--preset", "make-test"],
}


def measure(test: Path, options: list[str], jdk: str, seconds: int) -> str:
    with tempfile.TemporaryDirectory(prefix="first-minute-") as data:
        start = time.perf_counter()
        report = jtfarm(data, "hunt", "--slots", SLOTS, "--jdk", jdk, "--duration", f"{seconds}s", *options, test)
        wall = time.perf_counter() - start
        runs = jtfarm(data, "report", "--runs")
    # Runs that oversubscribe the machine share their slots.
    sharing = {}
    for cell in report["cells"]:
        found = re.search(r"oversubscribe=(\d+)", cell["axes"].get("tried", ""))
        sharing[cell["cell"]] = int(found[1]) if found else 1
    # The time of a run under jtreg includes compiling, so none of it counts as the test's own.
    replays = [run for run in runs if run["way"] != "jtreg"]
    own = sum(run["seconds"] / sharing[run["cell"]] for run in replays)
    return f"{own / (SLOTS * wall):.0%} of {wall:.0f} s; {len(runs)} runs in {len(report['cells'])} cells, {len(runs) - len(replays)} under jtreg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--jdk", help="default: $JDK17")
    parser.add_argument("--tests", help="the JDK's test directory; default: $OPENJDK_TESTS")
    arguments = parser.parse_args()
    jdk, tests = arguments.jdk or setting("JDK17"), Path(arguments.tests or setting("OPENJDK_TESTS"))
    for row in arguments.rows:
        test, *options = ROWS[row]
        print(f"{row:10} {measure(tests / test, options, jdk, arguments.seconds)}", flush=True)


if __name__ == "__main__":
    main()
