#!/usr/bin/env python3
"""Times a rerun after an edit of one test, and a pass after a change to libjvm.so, on copies of a JDK and its tests."""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import interval, jtfarm, jtreg, setting, timed

SLOTS = 2
EDITED = "gc/whitebox/TestWBGC.java"
# Their tests are short, which leaves the least time to hide any overhead in.
DIRECTORIES = ["runtime/CommandLine", "runtime/Nestmates", "runtime/classFileParserBug", "runtime/verifier", "runtime/linkResolver", "runtime/lambda-features", "runtime/reflect"]
# The local farm has exited by then, as it has while a person edits or builds.
PAUSE_SECONDS = 4


def copy_tests(top: Path) -> Path:
    """Gives the root of HotSpot's suite."""
    for part in ["lib", "jtreg-ext", "hotspot/jtreg"]:
        shutil.copytree(Path(setting("TESTS26")) / part, top / "test" / part)
    return top / "test/hotspot/jtreg"


def edit_loop(top: Path, suite: Path, edits: int, mode: str) -> None:
    jdk, test = setting("JDK26"), suite / EDITED

    def with_jtfarm() -> int:
        (cell,) = jtfarm(top / "data", "run", "--jdk", jdk, mode, test)["cells"]
        assert cell["passed"] == 1, cell
        return int(cell["replayed"])

    def with_jtreg() -> None:
        subprocess.run(jtreg(jdk, mode, "-noreport", f"-w:{top}/work", test), check=True, capture_output=True)

    with_jtfarm()
    with_jtreg()
    ratios = []
    for edit in range(edits):
        test.write_text(test.read_text().replace("output.shouldHaveExitValue", f"System.out.println({edit}); output.shouldHaveExitValue"))
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        replayed = with_jtfarm()
        ours, theirs = time.perf_counter() - start, timed(with_jtreg)
        print(f"edit {edit + 1}: jtfarm {ours:.2f} s ({'without' if replayed else 'with'} jtreg), jtreg {theirs:.2f} s")
        ratios.append(ours / theirs)
    print(f"after an edit, {mode}: {interval(ratios)} of jtreg's time with a warm work directory")


def rebuilt_jvm(top: Path, suite: Path, count: int, passes: int, mode: str) -> None:
    jdk = top / "jdk"
    shutil.copytree(setting("JDK26"), jdk, ignore=shutil.ignore_patterns("jmods", "src.zip", "docs"), ignore_dangling_symlinks=True)
    files = sorted(file for directory in DIRECTORIES for file in (suite / directory).rglob("*.java"))
    tests = [file for file in files if len(re.findall(r"@test\b", text := file.read_text())) == 1 and "/native" not in text]
    arguments = ["run", "--slots", SLOTS, "--jdk", jdk, mode, *random.Random(1).sample(tests, count)]
    print(f"first pass: {timed(lambda: jtfarm(top / 'data', *arguments)):.1f} s")
    ratios = []
    for _ in range(passes):
        with (jdk / "lib/server/libjvm.so").open("ab") as library:
            library.write(b"\0")
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        cells = jtfarm(top / "data", *arguments)["cells"]
        elapsed = time.perf_counter() - start
        # A run under jtreg is not split into the test's time and jtreg's, so all of it counts as overhead.
        own = sum(cell["mean_seconds"] for cell in cells if cell["replayed"]) / SLOTS
        passed, replayed = (sum(cell[name] for cell in cells) for name in ["passed", "replayed"])
        print(f"{passed} passed, {replayed} replayed: {elapsed:.2f} s, of which the tests' own processes {own:.2f} s")
        ratios.append(elapsed / own)
    print(f"after a change to libjvm.so, {mode}: {statistics.median(ratios):.2f} times the tests' own time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["edit", "libjvm"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tests", type=int, default=100, help="for libjvm")
    parser.add_argument("--mode", choices=["othervm", "agentvm"], default="othervm")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="caches-") as name:
        top, mode = Path(name), f"-{arguments.mode}"
        if arguments.what == "edit":
            edit_loop(top, copy_tests(top), arguments.rounds, mode)
        else:
            rebuilt_jvm(top, copy_tests(top), arguments.tests, arguments.rounds, mode)
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main()
