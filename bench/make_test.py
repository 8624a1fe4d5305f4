#!/usr/bin/env python3
"""Checks that jtfarm takes the words of `make test` as a JDK's own makefiles do.

    bench/make_test.py SOURCE_TREE JDK TEST_IMAGE [WORD_OF_A_CASE...]

Each case is given to `make test-prebuilt`, with a stand-in for the `java` that starts jtreg, and to
`jtfarm run --dry-run`. The options of the two are compared for each suite. The tests are compared with what the
real jtreg lists for make's command line. The exit status is 1 if any case differs.
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import JTFARM, JTREG_HOME

SELECTIONS = [
    "tier1",
    ":tier1_gc_1",
    "jdk_jfr",
    "hotspot:tier1_runtime",
    "jtreg:test/langtools:langtools_javadoc",
    "hotspot/gc/g1",
    "gc/TestSystemGC.java#Serial",
    "java/util/Optional/",
    "jtreg:test/jdk/java/lang/Boolean/*.java",
    "jaxp:tier2 test/hotspot/jtreg/native_sanity/JniVersion.java lib-test:tier1",
]
# One directory of HotSpot's and one of the libraries', with tests that keywords and problem lists leave out.
FEW_TESTS = "TEST=serviceability/sa java/lang/management"
# Each with whether it bears on which tests run.
WORDS = [
    (["JTREG=JOBS=3"], False),
    (["JTREG=TIMEOUT_FACTOR=8"], False),
    # make reads this keyword before it parses JTREG, so only this spelling reaches jtreg.
    (["JTREG_FAILURE_HANDLER_TIMEOUT=30"], False),
    (["JTREG=TEST_MODE=othervm"], False),
    (["JTREG=ASSERT=false"], False),
    (["JTREG=ASSERT=true"], False),
    (["JTREG=VERBOSE=all"], False),
    (["JTREG=RETAIN=all"], False),
    (["JTREG=REPORT=all"], False),
    (["JTREG=TEST_THREAD_FACTORY=Virtual"], True),
    (["JTREG=JVMTI_STRESS_AGENT=debugger"], False),
    (["JTREG=MAX_MEM=2g"], False),
    (["JTREG=MAX_MEM=0"], False),
    (["JTREG=RUN_PROBLEM_LISTS=true"], True),
    (["JTREG=RETRY_COUNT=2"], False),
    (["JTREG=REPEAT_COUNT=3"], False),
    (["JTREG=MAX_OUTPUT=500000"], False),
    (["JTREG=AOT_JDK=onestep"], False),
    (["JTREG=MANUAL=true", "TEST=javax/swing/JFileChooser"], True),
    (["JTREG=OPTIONS=-e:A=b -Dx=y -noshell"], True),
    (["JTREG=JAVA_OPTIONS=-Xcomp%20-XX:TieredStopAtLevel=1"], True),
    (["JTREG=JAVA_OPTIONS=-XX:+UseZGC;VM_OPTIONS=-Da=b -da"], True),
    (["JTREG=KEYWORDS=!intermittent & !randomness"], True),
    (["JTREG=EXTRA_PROBLEM_LISTS=ProblemList-zgc.txt"], True),
    (["JTREG=LAUNCHER_OPTIONS=-Dl=m -Xss2m"], False),
    (["TEST_OPTS=JOBS=4;TIMEOUT_FACTOR=2;JAVA_OPTIONS=-Xint;VM_OPTIONS=-Da=b", "JTREG=TIMEOUT_FACTOR=3"], False),
    (["TEST_VM_OPTS=-XX:+UseShenandoahGC"], False),
    (["JTREG_JAVA_OPTIONS=-Xint", "JTREG=JAVA_OPTIONS=-Xcomp"], False),
    (["JDK_UNDER_TEST=@JDK@", "JDK_FOR_COMPILE=@JDK@"], False),
]
# What make passes and jtfarm leaves out on purpose; docs/make-test.md says why.
ONLY_MAKE = re.compile(r"-(dir|workDir|reportDir|status|match):.*|-vmoption:-Djava\.io\.tmpdir=.*")
MAKES_OUTPUT = {"-verbose:fail,error,summary", "-retain:fail,error", "-report:files"}
MAKES_LAUNCHER = re.compile(r"-Xms64M|-Xmx\d+M|-Xmx768m|-Duser\..*|-Dprogram=jtreg|-Djava\.library\.path=.*")
ONLY_JTFARM = re.compile(r"-exclude:.*/ProblemList-AotJdk\.txt")
# What jtfarm makes of the values that the cases give these options.
OUTPUT = {
    "-verbose:all": ("verbose", {"passed": "full", "failed": "full", "errors": "full", "time": False}),
    "-retain:all": ("retain", {"passed": True, "failed": True, "errors": True, "patterns": []}),
    "-report:all": ("report", "all"),
}
STAND_IN = """#!/bin/sh
printf '%s\\n' "$@" > "{calls}/$(ls "{calls}" | wc -l)"
exit {status}
"""


@dataclass
class Call:
    """One start of jtreg by make."""

    launcher: list[str]
    options: list[str]
    selector: str


@dataclass
class Lab:
    tree: Path
    jdk: Path
    image: Path
    scratch: Path

    def words(self, case: list[str]) -> list[str]:
        paths = {"JDK_IMAGE_DIR": self.jdk, "BOOT_JDK": self.jdk, "TEST_IMAGE_DIR": self.image, "JT_HOME": JTREG_HOME}
        paths |= {"SYMBOLS_IMAGE_DIR": self.scratch, "DOCS_JDK_IMAGE_DIR": self.scratch}
        own = [word.replace("@JDK@", str(self.jdk)) for word in case]
        return ["test-prebuilt", "TEST_JOBS=2", *(f"{name}={path}" for name, path in paths.items()), *own]

    def run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.tree, capture_output=True, text=True, check=False)

    def make(self, case: list[str]) -> list[Call]:
        calls = Path(tempfile.mkdtemp(dir=self.scratch))
        java = self.scratch / "stand-in/bin/java"
        java.parent.mkdir(parents=True, exist_ok=True)
        java.write_text(STAND_IN.format(calls=calls, status=2 if "RETRY_COUNT" in str(case) else 0))
        java.chmod(0o755)
        own = [f"OUTPUTDIR={self.scratch}/make", f"JTREG_JDK={java.parent.parent}"]
        done = self.run(["make", *self.words(case), *own])
        found = []
        for call in sorted(calls.iterdir(), key=lambda path: int(path.name)):
            words = call.read_text().splitlines()
            jar = words.index("-jar")
            found.append(Call(words[:jar], words[jar + 2 : -1], words[-1]))
        return found or sys.exit(f"make started no jtreg:\n{done.stdout}{done.stderr}")

    def jtfarm(self, case: list[str]) -> Any:
        command = [JTFARM, "--data-dir", str(self.scratch / "data"), "--json", "run", "--dry-run", *self.words(case)]
        done = self.run(command)
        return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.stderr)

    def listed(self, suite: str, options: list[str], selectors: list[str]) -> set[str]:
        own = ("-workDir:", "-reportDir:", "-report:", "-verbose:", "-observer", "-vmoption:-Djava.io.tmpdir=")
        command = [
            f"{self.jdk}/bin/java",
            "-XX:TieredStopAtLevel=1",
            "-jar",
            f"{JTREG_HOME}/lib/jtreg.jar",
            "-listtests",
        ]
        command += [f"-w:{self.scratch}/work/{suite}", "-nr", *(it for it in options if not it.startswith(own))]
        done = self.run([*command, *selectors])
        if "Tests found: " not in done.stdout and "No tests selected" not in done.stdout + done.stderr:
            sys.exit(f"jtreg listed nothing:\n{done.stdout}{done.stderr}")
        return set(re.findall(r"^\S+\.(?:java|sh|html|jasm|jcod)(?:#\S+)?$", done.stdout, re.MULTILINE))


def suite_of(selector: str) -> str:
    return re.split("[/:]", selector)[1]


def normal(options: list[str]) -> tuple[list[str], ...]:
    """The JVM's flags keep their order. That of the other options does not matter."""
    words = []
    for word in options:
        word = f"-vmoption:{word}" if word.startswith("-D") or word in ("-ea", "-esa") else word
        words.append(re.sub(r"(?<=-XX:AOTCache=).*", "FILE", word.replace("-testjdk:", "-jdk:")))
    flags = [[word for word in words if word.startswith(kind)] for kind in ("-vmoption:", "-javaoption:")]
    return *flags, sorted(set(words).difference(*flags))


def compare_options(call: Call, repeats: int, plan: Any, setup: int) -> list[str]:
    options = [it for it in call.options if not ONLY_MAKE.fullmatch(it) and it not in MAKES_OUTPUT]
    ours = [it for it in plan["jtreg_arguments"][setup] if not ONLY_JTFARM.fullmatch(it)]
    ours.append(f"-concurrency:{plan['slots']}")
    ours += [option for option, (part, value) in OUTPUT.items() if plan["output"][part] == value]
    launcher = sorted(it for it in call.launcher if not MAKES_LAUNCHER.fullmatch(it))
    stop = plan["stop"]
    pairs = [
        *zip(normal(options), normal(ours)),
        (launcher, sorted(plan["launcher_options"][setup])),
        (repeats, (stop["runs"] or 1) + (stop["retries"] or 0)),
    ]
    return [f"make has {theirs}\n    jtfarm has {own}" for theirs, own in pairs if theirs != own]


def compare_tests(lab: Lab, suite: str, calls: list[Call], ours: set[str]) -> tuple[int, list[str]]:
    options = calls[0].options
    theirs = lab.listed(suite, options, [call.selector for call in calls])
    differences = [f"only make runs {test}" for test in sorted(theirs - ours)]
    # jtfarm leaves `@requires` and `@modules` to the run. So even without lists and keywords, jtreg must pass over
    # each test that only jtfarm has.
    if extra := sorted(ours - theirs):
        filters = ("-exclude:", "-match:", "-k:", "-ignore:", "-automatic", "-manual", "-noshell")
        root = "test/hotspot/jtreg" if suite == "hotspot" else f"test/{suite}"
        unfiltered = [option for option in options if not option.startswith(filters)]
        wrong = lab.listed(suite, unfiltered, [f"{root}/{test}" for test in extra])
        differences += [f"only jtfarm runs {test}" for test in sorted(wrong)]
    return len(theirs), differences


def check(lab: Lab, case: list[str], bears_on_tests: bool) -> bool:
    calls, plan = lab.make(case), lab.jtfarm(case)
    differences, count = [], 0
    for suite in sorted({suite_of(call.selector) for call in calls} | {cell["suite"] for cell in plan["cells"]}):
        own_calls = [call for call in calls if suite_of(call.selector) == suite]
        cells = [cell for cell in plan["cells"] if cell["suite"] == suite]
        if not own_calls:
            differences.append(f"only jtfarm has the suite {suite}")
            continue
        if cells:
            repeats = sum(call.selector == own_calls[0].selector for call in own_calls)
            differences += compare_options(own_calls[0], repeats, plan, cells[0]["setup"])
        if bears_on_tests or not cells:
            listed, wrong = compare_tests(lab, suite, own_calls, {it["test"] for it in cells if not it["not_run"]})
            count, differences = count + listed, differences + wrong
    compared = f"options and {count} tests" if bears_on_tests else "options"
    print(f"{'DIFFERENT' if differences else 'same':9} {' '.join(it for it in case if it != FEW_TESTS)} ({compared})")
    print("".join(f"    {difference}\n" for difference in differences[:10]), end="", flush=True)
    return not differences


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    tree, jdk, image = (Path(path).resolve() for path in sys.argv[1:4])
    cases = [([f"TEST={selection}"], True) for selection in SELECTIONS]
    cases += [([FEW_TESTS, *words], bears_on_tests) for words, bears_on_tests in WORDS]
    cases = [case for case in cases if not sys.argv[4:] or any(word in str(case[0]) for word in sys.argv[4:])]
    with tempfile.TemporaryDirectory() as scratch:
        # The failure handler has options of its own, and not every test image has it. It is never started here.
        linked = Path(scratch, "image")
        subprocess.run(["cp", "-as", image, linked], check=True)
        (linked / "failure_handler").mkdir(exist_ok=True)
        (linked / "failure_handler/jtregFailureHandler.jar").touch()
        results = [check(Lab(tree, jdk, linked, Path(scratch)), *case) for case in cases]
    print(f"{sum(results)} of {len(results)} cases are the same")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
