#!/usr/bin/env python3
"""Times jtfarm beside shell loops, bare JVMs and `jtreg -conc`, in turns, with two slots."""

import argparse
import itertools
import math
import random
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import JTFARM, interval, jtfarm, jtreg, setting, timed

SLOTS = 2
JDK, TESTS = setting("JDK17"), Path(setting("OPENJDK_TESTS")) / "jdk"
SHENANDOAH = "-XX:+UseShenandoahGC -XX:+UnlockDiagnosticVMOptions -XX:ShenandoahGCHeuristics=aggressive"
ROWS = [
    ("jdk/jfr/event/gc/stacktrace/TestMetaspaceG1GCAllocationPendingStackTrace.java", "-Xcomp -XX:TieredStopAtLevel=1 -ea -esa"),
    ("jdk/jfr/event/allocation/TestObjectAllocationInNewTLABEvent.java", "-XX:-UseCompressedClassPointers"),
    ("java/lang/StackWalker/ReflectionFrames.java", "-ea -esa"),
    ("java/lang/StackWalker/WalkFunction.java", "-XX:+UseZGC"),
    ("java/lang/StackWalker/LocalsAndOperands.java#id0", SHENANDOAH),
]
SMALL_TESTS = ["java/lang/StringBuilder", "java/lang/StringBuffer", "java/math/BigDecimal", "java/util/Hashtable", "java/util/Vector", "java/io/Reader"]
top = Path(tempfile.mkdtemp(prefix="speed-"))
names = itertools.count()


def fresh():
    return top / str(next(names))


def call(command, expected=0, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == expected, done


def in_slots(runs, action):
    """Seconds per run, when each slot does `runs` in a row."""
    with ThreadPoolExecutor(SLOTS) as pool:
        return timed(lambda: list(pool.map(lambda slot: [action(slot) for _ in range(runs)], range(SLOTS)))) / runs / SLOTS


def farm(data, runs, *arguments):
    totals = jtfarm(data, "run", "--slots", SLOTS, "--jdk", JDK, "-n", runs, *arguments)
    assert all(cell["passed"] == runs for cell in totals["cells"]), totals


def bare_commands(work):
    """The test's own JVMs, from the `rerun` sections that jtreg wrote."""
    (result,) = work.rglob("*.jtr")
    for text in re.findall(r"-rerun:[^\n]*\n(.*?)\nresult: ", result.read_text(), re.S):
        _, directory, _, *words = shlex.split(text.replace("\\\\\n", " "))
        if any(word.endswith("MainWrapper") for word in words):
            variables = list(itertools.takewhile(lambda word: not word.startswith("/"), words))
            yield words[len(variables) :], directory, dict(word.split("=", 1) for word in variables)


def row(test, flags, rounds, seconds):
    data, works = fresh(), [fresh() for _ in range(SLOTS)]
    common = ["-timeoutFactor:4", TESTS / test]
    warm = lambda slot: call(jtreg(JDK, f"-w:{works[slot]}", "-nr", f"-javaoptions:{flags}", *common))
    in_slots(1, warm)
    commands = [list(bare_commands(work)) for work in works]
    bare = lambda slot: [call(words, 95, cwd=directory, env=variables) for words, directory, variables in commands[slot]]
    runs = max(1, round(seconds / SLOTS / in_slots(1, bare)))
    farm(data, 1, "--flags", flags, *common)
    ways = {
        "fresh": lambda: in_slots(1, lambda _: call(jtreg(JDK, f"-w:{fresh()}", "-nr", *flags.split(), *common))),
        "warm": lambda: in_slots(min(runs, 2), warm),
        "bare": lambda: in_slots(runs, bare),
        "jtfarm": lambda: timed(lambda: farm(data, runs * SLOTS, "--flags", flags, *common)) / runs / SLOTS,
    }
    samples = [{name: ways[name]() for name in list(ways)[:: -1 if turn % 2 else 1]} for turn in range(rounds)]
    print(f"{test} ({runs * SLOTS} runs a turn, {rounds} turns)")
    print("  seconds per run: " + ", ".join(f"{name} {interval([sample[name] for sample in samples])}" for name in ways))
    ratios = {name: [sample[name] / sample["jtfarm"] for sample in samples] for name in ["fresh", "warm", "bare"]}
    print("  jtfarm's rate over: " + ", ".join(f"{name} {interval(values)}" for name, values in ratios.items()), flush=True)
    return ratios


def rates(arguments):
    rows = [row(*ROWS[index], arguments.rounds, arguments.seconds) for index in arguments.rows]
    short = [ratios for index, ratios in zip(arguments.rows, rows) if index < 4]
    for name in ["fresh", "warm", "bare"] if short else []:
        turns = zip(*(ratios[name] for ratios in short))
        print(f"geometric mean of the short rows, over {name}: {interval([math.prod(turn) ** (1 / len(short)) for turn in turns])}")


def first_jvm(command):
    """Seconds from the start of the command until a test's JVM is there."""
    start, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while subprocess.run(["pgrep", "-f", f"MainWrapper {top}"], capture_output=True).returncode:
        assert process.poll() is None
    seconds = time.perf_counter() - start
    process.wait()
    return seconds


def starts(arguments):
    for test, flags in (ROWS[index] for index in arguments.rows):
        ratios, repeats, words = [], [], [*flags.split(), "-timeoutFactor:4", "-nr", TESTS / test]
        for _ in range(arguments.rounds):
            data = fresh()
            cold = timed(lambda: farm(data, 1, "--", *words))
            # The local farm exits meanwhile, so that the repeated command has to start it.
            ratios.append(cold / timed(lambda: call(jtreg(JDK, f"-w:{fresh()}", *words))))
            while not subprocess.run(["pgrep", "-f", f"local-farm --data-dir {data}"], capture_output=True).returncode:
                time.sleep(0.1)
            repeats.append(first_jvm([JTFARM, "run", "--data-dir", data, "--jdk", JDK, "--", *words]))
        print(f"{test}\n  cold result over one jtreg run: {interval(ratios)}; first JVM of a repeat after {interval(repeats)} s", flush=True)


def passes(arguments):
    listed = jtfarm(fresh(), "run", "--dry-run", "--jdk", JDK, "-automatic", "-ignore:quiet", "-timelimit:120", *(TESTS / name for name in SMALL_TESTS))
    is_small = lambda cell: not cell["not_run"] and not re.search("@requires|Huge", (TESTS / cell["test"].split("#")[0]).read_text())
    tests = [TESTS / cell["test"] for cell in random.Random(1).sample(list(filter(is_small, listed["cells"])), 50)]
    for mode, count, rounds in [("-agentvm", 1, arguments.rounds), ("-othervm", 1, arguments.rounds), ("-othervm", 10, 1)]:
        samples = []
        for _ in range(rounds):
            work = fresh()
            theirs = timed(lambda: [call(jtreg(JDK, f"-w:{work}", "-nr", mode, f"-conc:{SLOTS}", *tests)) for _ in range(count)])
            samples.append((timed(lambda: farm(fresh(), count, mode, *tests)), theirs))
        ours, theirs = (interval(times) for times in zip(*samples))
        print(f"{count} × 50 tests, {mode}: jtfarm {ours} s, jtreg {theirs} s, ratio {interval([a / b for a, b in samples])}", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["rates", "starts", "passes"])
parser.add_argument("--rounds", type=int, default=4)
parser.add_argument("--seconds", type=float, default=8, help="how long the bare JVMs and jtfarm run in each turn")
parser.add_argument("--rows", type=int, nargs="+", default=range(len(ROWS)))
parsed = parser.parse_args()
globals()[parsed.part](parsed)
shutil.rmtree(top)
