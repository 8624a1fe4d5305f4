"""What the benchmarks share: the material, the binary, and intervals."""

import json
import math
import os
import statistics
import subprocess
import sys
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
