#!/usr/bin/env python3
"""Runs a random sample of OpenJDK's tests under jtreg and by replay, with one seed, and compares verdicts.

It runs in a network namespace of its own, so that no test reaches another machine.
"""

import argparse
import collections
import tempfile

from common import jtfarm, leave_the_network, random_tests, setting

OUTCOMES = ["passed", "failed", "crashed", "timed_out", "skipped"]


def outcomes(cell):
    return {name: cell[name] for name in OUTCOMES if cell[name]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=560)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout-factor", type=float, default=0.15)
    parser.add_argument("--jdk", help="by default $JDK17")
    parser.add_argument("--tree", help="its tests; by default $OPENJDK_TESTS")
    parser.add_argument("--make-test", action="store_true", help="use that preset, and draw from the langtools suite too")
    arguments = parser.parse_args()
    leave_the_network()
    tree, data = arguments.tree or setting("OPENJDK_TESTS"), tempfile.mkdtemp(prefix="fidelity-")
    roots = {"jdk": f"{tree}/jdk", "hotspot": f"{tree}/hotspot/jtreg"}
    common = ["--jdk", arguments.jdk or setting("JDK17")]
    if arguments.make_test:
        roots["langtools"] = f"{tree}/langtools"
        common += ["--preset", "make-test"]

    def run(tests, *options, factor=arguments.timeout_factor):
        experiment = [f"-timeoutFactor:{factor}", f"-javaoption:-Djdk.test.lib.random.seed={arguments.seed}"]
        cells = jtfarm(data, "run", *common, *options, "--", *experiment, *tests)["cells"]
        return {f"{roots[cell['suite']]}/{cell['test']}": cell for cell in cells}

    sample = random_tests(data, list(roots.values()), common, arguments.tests, arguments.seed)

    ways, verdicts, differing = collections.Counter(), collections.Counter(), []
    for start in range(0, len(sample), 70):
        recorded = run(sample[start : start + 70], "--no-replay")
        ran = [test for test, cell in recorded.items() if not cell["not_run"]]
        for test, again in run(ran).items():
            ways["replayed" if again["replayed"] else again["not_replayable"]] += 1
            verdicts.update(outcomes(recorded[test]))
            if outcomes(again) != outcomes(recorded[test]):
                differing.append(test)
                print(f"  {test}: jtreg {outcomes(recorded[test])}, then {'replay' if again['replayed'] else 'jtreg'} {outcomes(again)}")
        print(f"{ways.total()} ran, {ways['replayed']} replayed, {len(differing)} differ", flush=True)

    print(f"\nverdicts under jtreg: {dict(verdicts)}")
    for way, count in ways.most_common():
        print(f"{count:5} {count / ways.total():6.1%} {way}")
    if differing:
        print("\nthose that differed, three more times each way with an ordinary timeout:")
        under_jtreg, replayed = run(differing, "-n", 3, "--no-replay", factor=1), run(differing, "-n", 3, factor=1)
        for test in differing:
            print(f"  {test}: jtreg {outcomes(under_jtreg[test])}; {replayed[test]['replayed']} replayed {outcomes(replayed[test])}")


main()
