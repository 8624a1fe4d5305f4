#!/usr/bin/env python3
"""Times a short test's campaigns with what they keep by default, with nothing kept, and with more, in turns."""

import argparse
import tempfile
import time
from pathlib import Path

from common import interval, jtfarm, setting

BASELINE = "--keep-passing=0"
VARIANTS = {"the default": [], "--keep-passing": ["--keep-passing"], "--live": ["--live"]}
TEST = '/* @test */ public class Short { public static void main(String[] args) { System.out.println("done"); } }'


def seconds(top: Path, runs: int, options: list[str]) -> float:
    start = time.perf_counter()
    report = jtfarm(top / "data", "run", "--slots", 2, "--jdk", setting("JDK17"), "-n", runs, *options, top / "suite")
    assert report["cells"][0]["passed"] == runs, report
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of the longer campaign")
    parser.add_argument("--turns", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="keeping-") as directory:
        top = Path(directory)
        (top / "suite").mkdir()
        (top / "suite/TEST.ROOT").touch()
        (top / "suite/Short.java").write_text(TEST)
        seconds(top, 1, ["--live"])
        for runs in (1, arguments.runs):
            plain: list[float] = []
            ratios: dict[str, list[float]] = {name: [] for name in VARIANTS}
            for _ in range(arguments.turns):
                plain.append(seconds(top, runs, [BASELINE]))
                for name, options in VARIANTS.items():
                    ratios[name].append(seconds(top, runs, options) / plain[-1])
            print(f"-n {runs} takes {interval(plain)} s with {BASELINE}")
            for name, values in ratios.items():
                print(f"  and {interval(values)} times that with {name}")


if __name__ == "__main__":
    main()
