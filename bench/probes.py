#!/usr/bin/env python3
"""Runs a random sample of OpenJDK's tests with probes in all lines and nothing disturbed, and compares verdicts."""

import argparse
import collections
import tempfile
from typing import Any

from common import jtfarm, leave_the_network, random_tests

# The first line of a file has no code. The cell is refused for that only after it has passed its observed runs.
OBSERVE_ONLY = "gc=java/lang/Class.java:1"
BORE_PROBES = "has no code"


def verdict(cell: dict[str, Any]) -> str:
    return next((name for name in ["passed", "skipped"] if cell[name]), "not run" if cell["not_run"] else "failed")


def with_probes(cell: dict[str, Any]) -> str:
    if not cell["not_run"]:
        return verdict(cell)
    reason = cell["not_run"]["detail"].split(": ")[0]
    return "passed" if reason.endswith(BORE_PROBES) else f"left undisturbed, since {reason}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jdk")
    parser.add_argument("tree", help="the JDK's test directory")
    parser.add_argument("--tests", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout-factor", type=float, default=0.15)
    arguments = parser.parse_args()
    leave_the_network()
    data, roots = tempfile.mkdtemp(prefix="probes-"), [f"{arguments.tree}/jdk", f"{arguments.tree}/hotspot/jtreg"]
    sample = random_tests(data, roots, ["--jdk", arguments.jdk], arguments.tests, arguments.seed)

    def run(tests: list[str], condition: str) -> dict[str, Any]:
        options = ["--jdk", arguments.jdk, f"--condition={condition}", "--", f"-timeoutFactor:{arguments.timeout_factor}"]
        cells = jtfarm(data, "run", *options, *tests)["cells"]
        return {f"{roots[cell['suite'] != 'jdk']}/{cell['test']}": cell for cell in cells}

    plain = run(sample, "")
    print(f"without probes: {dict(collections.Counter(map(verdict, plain.values())))}", flush=True)
    # A test that fails by itself is refused only after six observed runs, so those are not waited for.
    results = collections.defaultdict(list)
    for test, cell in run([test for test, cell in plain.items() if cell["passed"]], OBSERVE_ONLY).items():
        results[with_probes(cell)].append(test.removeprefix(arguments.tree))
    print("those that passed, with probes:")
    for result, tests in sorted(results.items(), key=lambda it: -len(it[1])):
        print(f"{len(tests):5} {result}", *([] if result == "passed" else tests))


if __name__ == "__main__":
    main()
