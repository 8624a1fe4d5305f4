"""What the benchmarks share: the material, the binary, and intervals."""

import fcntl
import json
import math
import os
import random
import socket
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

JTFARM = os.environ.get("JTFARM", str(Path(__file__).resolve().parent.parent / "target/release/jtfarm"))
JTREG_HOME = Path(os.environ.get("JT_HOME", "/usr/share/jtreg"))

# Student's t at 97.5%, by degrees of freedom.
T = [math.nan, 12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23]


def setting(name):
    return os.environ.get(name) or sys.exit(f"set {name}; docs/performance.md says to what")


def jtfarm(data, *arguments):
    """The JSON result of one command. Failing tests are results, not errors."""
    done = subprocess.run([JTFARM, "--data-dir", data, "--json", *map(str, arguments)], capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def jtreg(jdk, *arguments):
    """The command line of jtreg's own script, as people call it."""
    return ["env", f"JAVA_HOME={jdk}", JTREG_HOME / "bin/jtreg", f"-jdk:{jdk}", *map(str, arguments)]


def interval(values):
    """The geometric mean with its 95% interval."""
    logs = [math.log(value) for value in values]
    mean = statistics.fmean(logs)
    if len(logs) < 2:
        return f"{math.exp(mean):.3g}"
    margin = T[min(len(logs) - 1, 10)] * statistics.stdev(logs) / math.sqrt(len(logs))
    return f"{math.exp(mean):.3g} ({math.exp(mean - margin):.3g}–{math.exp(mean + margin):.3g})"


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def leave_the_network() -> None:
    """Starts the script again in a network namespace of its own, so that no test reaches another machine."""
    if len(socket.if_nameindex()) > 1 and "ISOLATED" not in os.environ:
        os.execvpe("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv], {**os.environ, "ISOLATED": "1"})
    set_flags, up_and_running = 0x8914, 0x41
    if "ISOLATED" in os.environ:
        fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH14x", b"lo", up_and_running))


def random_tests(data: str, roots: list[str], options: list[str], count: int, seed: int) -> list[str]:
    """Left out are tests that need a person, a display or a native image, known failures, and very long tests."""
    pool = []
    for root in roots:
        filters = ["-automatic", "-ignore:quiet", "-timelimit:120", f"-exclude:{root}/ProblemList.txt"]
        keywords = [] if root.endswith("langtools") else ["-k:!headful & !native"]
        cells = jtfarm(data, "run", *options, "--dry-run", "--", *filters, *keywords, root)["cells"]
        pool += [f"{root}/{cell['test']}" for cell in cells if not cell["not_run"]]
    print(f"{count} of {len(pool)} tests; data in {data}", flush=True)
    return random.Random(seed).sample(pool, count)
