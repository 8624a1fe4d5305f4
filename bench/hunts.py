#!/usr/bin/env python3
"""Hunts known bugs, and checks each answer: its patch under plain jtreg, and a plain loop for as long.

The cases are a JSON list. Each has a `bug`, a `test` below the tests' directory, and a `match` for the output of the
real failure. A `jdk` names a directory beside the tests' directory, if there is one of that name. Each `edit` has
the `sed` script that has put the bug back.
"""

import argparse
import json
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import JTFARM, jtfarm, setting

SLOTS = 2
PATCHED_RUNS = 10
LOOK_SECONDS = 2
RELIABLE_RATE = 0.8


@dataclass
class Case:
    bug: str
    test: Path
    jdk: str
    match: re.Pattern[str]


@dataclass
class Hunt:
    seconds: float
    runs: int
    # When the real failure was first seen.
    first_failure: float | None
    # The first answer that has the real failure.
    reproducer: dict[str, Any] | None


def is_real(data: str, case: Case, run: str) -> bool:
    result = case.test.with_suffix(".jtr").name
    text = subprocess.run([JTFARM, "--data-dir", data, "artifacts", run, result], capture_output=True, check=True).stdout
    # The description at the top of the file may mention the failure, and a command its timeout.
    output = re.findall(r"^-+System\.(?:out|err):.*?(?=^-+rerun|^result: |\Z)|^test result: .*", text.decode(errors="replace"), re.S | re.M)
    return any(map(case.match.search, output))


def is_reliable(found: dict[str, Any]) -> bool:
    return bool(found["fresh"]["failures"] >= RELIABLE_RATE * found["fresh"]["trials"])


def hunt(data: str, case: Case, seconds: int) -> Hunt:
    """It is ended once it has measured a reliable answer with the real failure, since it would only look for a shorter delay."""
    options = ["--slots", str(SLOTS), "--jdk", case.jdk, "--duration", f"{seconds}s"]
    command = [JTFARM, "--data-dir", data, "hunt", *options, str(case.test)]
    earlier = len(jtfarm(data, "list"))
    start, first_failure = time.perf_counter(), None
    real: dict[str, bool] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(jtfarm(data, "list")) == earlier:
            time.sleep(LOOK_SECONDS / 10)
        while True:
            time.sleep(LOOK_SECONDS)
            is_over, report = process.poll() is not None, jtfarm(data, "report")
            for signature in report["signatures"]:
                if signature["id"] not in real:
                    try:
                        real[signature["id"]] = is_real(data, case, signature["example_run"])
                    except subprocess.CalledProcessError:
                        continue
            if first_failure is None and any(real.values()):
                first_failure = time.perf_counter() - start
            answers = [report["reproducer"], *report["others"]] if report["stage"] in ("searching", "done") or is_over else []
            found = next((it for it in answers if it and real.get(it["signature"])), None)
            if is_over or found and is_reliable(found):
                process.send_signal(signal.SIGINT)
                runs = sum(report["totals"].values())
                return Hunt(time.perf_counter() - start, runs, first_failure, found)


def patched_failures(data: str, case: Case, top: Path, found: dict[str, Any]) -> int:
    """How many runs under jtreg have the answer's signature."""
    subprocess.run(["git", "apply"], input=found["patch"], text=True, cwd=top, check=True)
    try:
        flags = f"--flags={' '.join([*found['added'], *patched_modules(data, case, top, found['patch'])])}"
        report = jtfarm(data, "run", "--no-replay", "--slots", SLOTS, "--jdk", case.jdk, "-n", PATCHED_RUNS, flags, *hang_limit(found), case.test)
        return sum(it["count"] for it in report["signatures"] if it["id"] == found["signature"])
    finally:
        subprocess.run(["git", "apply", "--reverse"], input=found["patch"], text=True, cwd=top, check=True)


def patched_modules(data: str, case: Case, top: Path, patch: str) -> list[str]:
    """Compiles the patched files of the JDK, which takes the place of building it again. Gives the JVM's options."""
    options = set()
    for path, root, module in re.findall(r"^\+\+\+ b/((src/([^/]+)/[^/]+/classes)/.*)", patch, re.M):
        classes = f"{data}/patched/{module}"
        javac = [f"{case.jdk}/bin/javac", "-nowarn", "-implicit:none", "-Xprefer:newer", f"--patch-module={module}={top / root}"]
        subprocess.run([*javac, "-d", classes, top / path], check=True)
        options.add(f"--patch-module={module}={classes}")
    return sorted(options)


def hang_limit(found: dict[str, Any]) -> list[str]:
    """A hang is waited for as long as the hunt did, and not for jtreg's two minutes."""
    limit = re.search(r"timeout=(\d+)s", found["condition"])
    return ["--", f"-timeoutFactor:{int(limit[1]) / 120:.3f}"] if limit else []


def plain_loop(data: str, case: Case, seconds: float) -> str:
    report = jtfarm(data, "run", "--slots", SLOTS, "--jdk", case.jdk, "--duration", f"{round(seconds)}s", case.test)
    failures = sum(it["count"] for it in report["signatures"] if is_real(data, case, it["example_run"]))
    return f"{failures} of {sum(report['totals'].values())} in {seconds:.0f} s"


def check_fix(data: str, case: Case, fixed: Case, found: dict[str, Any], seconds: int) -> str:
    """Compares the two versions under the reproducer, and hunts the fixed one."""
    arms = ["--a", case.jdk, "--b", fixed.jdk, "--a-tests", case.test.parent, "--b-tests", fixed.test.parent]
    reproducer = [f"--flags={' '.join(found['added'])}", "--condition", found["condition"]]
    report = jtfarm(data, "compare", "--slots", SLOTS, "--budget", 40, *arms, *reproducer, case.test)
    result = f"{report['verdict']} after {sum(report['totals'].values())} runs"
    if not seconds:
        return result
    again = hunt(data, fixed, seconds)
    return f"{result}; a hunt of it {'never' if again.first_failure is None else 'again'} showed the failure in {again.runs} runs"


def measure(case: Case, fixed: Case | None, top: Path, arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="hunts-", dir=arguments.keep) as scratch:
        data = f"{arguments.keep}/{case.bug}" if arguments.keep else scratch
        result = hunt(data, case, arguments.seconds)
        first = "never" if result.first_failure is None else f"after {result.first_failure:.0f} s"
        print(f"{case.bug}: the real failure came {first}; ended after {result.seconds:.0f} s and {result.runs} runs", flush=True)
        if found := result.reproducer:
            fresh, control = (f"{found[it]['failures']} of {found[it]['trials']}" for it in ("fresh", "control"))
            print(f"  {' '.join(found['added'])} {found['condition']}: {fresh}, unchanged {control}", flush=True)
            if found["patch"] and arguments.patch:
                print(f"  its patch under jtreg: {patched_failures(data, case, top, found)} of {PATCHED_RUNS}", flush=True)
            if fixed:
                print(f"  its fix: {check_fix(data, case, fixed, found, arguments.fixed_seconds)}", flush=True)
        if arguments.plain:
            print(f"  a plain loop: {plain_loop(data, case, result.first_failure or result.seconds)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("tests", type=Path, help="a copy of OpenJDK's test directory that has the bugs; it is patched meanwhile")
    parser.add_argument("bugs", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--patch", action="store_true", help="also run each patch under jtreg")
    parser.add_argument("--plain", action="store_true", help="also loop each test for as long as its first failure took")
    parser.add_argument("--fixed", type=Path, metavar="TESTS", help="also check each fix, in this unedited test directory")
    parser.add_argument("--fixed-seconds", type=int, default=600, help="how long to hunt each fixed version")
    parser.add_argument("--keep", metavar="DIRECTORY", help="leave each bug's data directory there")
    arguments = parser.parse_args()
    top = arguments.tests.resolve().parent
    for entry in json.loads(arguments.cases.read_text()):
        if not arguments.bugs or entry["bug"] in arguments.bugs:
            jdk = str(top / entry["jdk"]) if (top / entry["jdk"]).exists() else setting("JDK17")
            case = Case(entry["bug"], arguments.tests / entry["test"], jdk, re.compile(entry["match"]))
            # Some fixes only keep the test from running with the flags that make it fail.
            has_fix = arguments.fixed and any("@requires" not in edit["sed"] for edit in entry["edit"])
            fixed = Case(case.bug, arguments.fixed / entry["test"], setting("JDK17"), case.match) if has_fix else None
            measure(case, fixed, top, arguments)


if __name__ == "__main__":
    main()
