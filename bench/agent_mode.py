#!/usr/bin/env python3
"""Times jtfarm in agent mode beside bare agents and a warm `jtreg -agentvm`, in turns, with two slots."""

import argparse
import random
import re
import shlex
import socket
import struct
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import interval, jtfarm, jtreg, timed

SLOTS = 2
# What `make test` gives the jdk suite.
FLAGS = ["-agentvm", "-timeoutFactor:4", "-vmoption:-Xmx768m", "-vmoption:-XX:MaxRAMPercentage=12.5", "-ea", "-esa"]
SMALL_TESTS = ["java/lang/StringBuilder", "java/lang/StringBuffer", "java/math/BigDecimal", "java/util/Hashtable", "java/util/Vector", "java/io/Reader"]
MAIN, OUTPUT, STATUS, CLOSE = 2, 3, 4, 6


def seconds_per_run(runs: int, action: Callable[[int], object]) -> float:
    """Each slot does `runs` in a row."""
    with ThreadPoolExecutor(SLOTS) as pool:
        return timed(lambda: list(pool.map(lambda slot: [action(slot) for _ in range(runs)], range(SLOTS)))) / runs / SLOTS


def run_jtreg(jdk: str, work: Path, *arguments: object) -> None:
    subprocess.run(jtreg(jdk, f"-w:{work}", "-nr", *FLAGS, *arguments), check=True, capture_output=True)


def run_jtfarm(jdk: str, data: Path, runs: int, tests: list[Path]) -> list[Any]:
    cells = jtfarm(data, "run", "--slots", SLOTS, "--jdk", jdk, "-n", runs, "--", *FLAGS, *tests)["cells"]
    assert all(cell["passed"] == runs for cell in cells), cells
    return list(cells)


def texts(*words: str) -> bytes:
    return b"".join(struct.pack(">H", len(word)) + word.encode("ascii") for word in words)


def counted(count: int, *words: str) -> bytes:
    return struct.pack(">h", count) + texts(*words)


@dataclass
class BareAgent:
    """A fresh agent that runs one test and exits, with nothing around it. The test must need no `@modules`."""

    command: list[str]
    environment: dict[str, str]
    scratch: str
    request: bytes

    @classmethod
    def of_jtreg(cls, work: Path) -> "BareAgent":
        """From what jtreg has left in its work directory."""
        (result,) = work.rglob("*.jtr")
        printed = re.findall(r"-rerun:[^\n]*\n(.*?)\n-----", result.read_text(), re.S)[-1]
        _, scratch, _, *words = shlex.split(printed.replace("\\\\\n", " "))
        java = next(index for index, word in enumerate(words) if word.startswith("/"))
        path = words.index("-classpath")
        properties = [part for word in words[java + 1 : path] for part in word[2:].split("=", 1)]
        own = ":".join(entry for entry in words[path + 1].split(":") if not entry.endswith(".jar"))
        name, *arguments = words[path + 2 :]
        request = bytes([MAIN]) + texts(name) + counted(len(properties) // 2, *properties) + counted(0) * 3
        request += texts(own, "", name) + counted(len(arguments), *arguments)
        launches = re.findall(r"Launching \[(.*)\]", (work / "jtData/agent.trace").read_text())
        return cls(launches[-1].split(", "), dict(word.split("=", 1) for word in words[:java]), scratch, request)

    def run(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            command = list(self.command)
            command[command.index("-port") + 1] = str(server.getsockname()[1])
            process = subprocess.Popen(command, env=self.environment, cwd=self.scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            connection, _ = server.accept()
        with connection, connection.makefile("rb") as answer:
            connection.sendall(self.request)
            while (code := answer.read(1)[0]) != STATUS:
                for _ in range(2 if code == OUTPUT else 0):
                    answer.read(int.from_bytes(answer.read(2), "big"))
            assert answer.read(1) == b"\0", "the test did not pass"
            connection.sendall(bytes([CLOSE]))
            process.wait()


def repeats(arguments: argparse.Namespace, top: Path) -> None:
    jdk, test, runs = arguments.jdk, arguments.suite / arguments.test, arguments.runs
    works = [top / f"work{slot}" for slot in range(SLOTS)]
    seconds_per_run(1, lambda slot: run_jtreg(jdk, works[slot], test))
    agents = [BareAgent.of_jtreg(work) for work in works]
    run_jtfarm(jdk, top / "data", 1, [test])
    ways: dict[str, Callable[[], float]] = {
        "warm jtreg": lambda: seconds_per_run(2, lambda slot: run_jtreg(jdk, works[slot], test)),
        "bare agent": lambda: seconds_per_run(runs, lambda slot: agents[slot].run()),
        "jtfarm": lambda: timed(lambda: run_jtfarm(jdk, top / "data", runs * SLOTS, [test])) / runs / SLOTS,
    }
    turns = [{name: ways[name]() for name in list(ways)[:: -1 if turn % 2 else 1]} for turn in range(arguments.rounds)]
    print("seconds per run: " + ", ".join(f"{name} {interval([turn[name] for turn in turns])}" for name in ways))
    for name in ["warm jtreg", "bare agent"]:
        print(f"jtfarm's rate over {name}: {interval([turn[name] / turn['jtfarm'] for turn in turns])}")


def passes(arguments: argparse.Namespace, top: Path) -> None:
    jdk, suite, data = arguments.jdk, arguments.suite, top / "data"
    filters = ["-automatic", "-ignore:quiet", "-timelimit:120"]
    listed = jtfarm(data, "run", "--dry-run", "--jdk", jdk, *filters, *(suite / name for name in SMALL_TESTS))["cells"]
    names = [cell["test"] for cell in listed if not cell["not_run"]]
    small = [name for name in names if not re.search("@requires|Huge", (suite / name.split("#")[0]).read_text())]
    tests = [suite / name for name in random.Random(arguments.seed).sample(small, 50)]

    def warm_jtreg() -> None:
        run_jtreg(jdk, top / "work", f"-conc:{SLOTS}", *tests)

    # Each of jtreg's threads has class directories of its own, so one call does not compile all.
    print(f"jtreg's first calls: {timed(warm_jtreg):.1f} s and {timed(warm_jtreg):.1f} s")
    first = timed(lambda: run_jtfarm(jdk, data, 1, tests))
    print(f"jtfarm's first pass: {first:.1f} s", flush=True)
    for _ in range(arguments.rounds):
        theirs = sum(timed(warm_jtreg) for _ in range(10))
        ours = timed(lambda: run_jtfarm(jdk, data, 10, tests))
        runs = jtfarm(data, "report", "--runs")
        own, replayed = sum(run["seconds"] for run in runs) / SLOTS, sum(run["way"] != "jtreg" for run in runs)
        print(f"ten passes: jtreg {theirs:.1f} s, jtfarm {ours:.1f} s, ratio {ours / theirs:.2f}; ", end="")
        print(f"{ours / own:.2f} times the tests' own time; {replayed} of {len(runs)} replayed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["repeats", "passes"])
    parser.add_argument("jdk")
    parser.add_argument("suite", type=Path, help="OpenJDK's test/jdk")
    parser.add_argument("--test", default="java/lang/Boolean/Factory.java")
    parser.add_argument("--runs", type=int, default=25, help="for each slot in each turn")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="agent-mode-", ignore_cleanup_errors=True) as top:
        {"repeats": repeats, "passes": passes}[arguments.part](arguments, Path(top))


if __name__ == "__main__":
    main()
