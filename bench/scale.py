#!/usr/bin/env python3
"""Measures one coordinator under bench/load: many workers, many results or downloads, and queries on what they leave."""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import JTFARM, interval
from farm import Farm, top

LOAD = str(Path(JTFARM).with_name("jtfarm-load"))


class Loaded(Farm):
    def __init__(self, **settings):
        super().__init__(with_worker=False, **settings)

    def submit(self, tests, setups, runs, *name):
        command = [LOAD, self.home / "farm", "submit", *map(str, [tests, setups, runs, *name])]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def play(self, workers, seconds, *options):
        """Yields the generator's counts every second."""
        return self.generate("play", f"--workers={workers}", f"--seconds={seconds}", *options)

    def generate(self, *arguments: str) -> Iterator[dict[str, float]]:
        with subprocess.Popen([LOAD, self.home / "farm", *arguments], stdout=subprocess.PIPE) as process:
            try:
                yield from map(json.loads, process.stdout or [])
                if process.wait():
                    raise SystemExit("the load generator has failed")
            finally:
                process.terminate()

    def rate(self, workers, seconds, *options):
        """Acknowledged results a second, after two seconds in which the workers connect."""
        counts = list(self.play(workers, seconds + 2, *options))
        return (counts[-1]["acknowledged"] - counts[1]["acknowledged"]) / (counts[-1]["seconds"] - counts[1]["seconds"])

    def finish(self, campaign, workers=20):
        for _ in self.play(workers, 3600, "--batch=200"):
            if next(it for it in self("list") if it["campaign"] == campaign)["state"] != "running":
                return

    def metric(self, name):
        return float(next(line for line in self.get("/metrics").splitlines() if line.startswith(f"jtfarm_{name} ")).split()[1])

    def command(self, *arguments):
        return [JTFARM, "--data-dir", self.home / "client", "--coordinator", self.address, *arguments]

    def restart(self):
        """Kills the coordinator, and returns the seconds until its successor has answered."""
        self.coordinator.kill()
        self.coordinator.wait()
        began = time.monotonic()
        self.coordinator = self.start("coordinator", self.home / "farm")
        while subprocess.run(self.command("workers"), capture_output=True).returncode:
            time.sleep(0.02)
        return time.monotonic() - began


def seconds(action, times=5):
    def once():
        began = time.monotonic()
        action()
        return time.monotonic() - began

    return statistics.median(once() for _ in range(times))


def workers(options):
    """Each reports a result every two seconds. After a third of the time the coordinator is killed, and all come back at once."""
    with Loaded() as farm:
        farm.submit(5000, 20, 1000)
        since, restarted, before, were_away = 0, False, None, False
        for counts in farm.play(options.workers, options.seconds + 10, "--pause-millis=2000"):
            were_away |= counts["connected"] < options.workers
            if since is not None and were_away and counts["connected"] == options.workers:
                print(f"{options.workers} connected after {counts['seconds'] - since:.1f} s")
                since, before = None, counts
            if counts["seconds"] > options.seconds - 1 or counts["seconds"] > options.seconds / 3 and not restarted:
                rate = (counts["acknowledged"] - before["acknowledged"]) / (counts["seconds"] - before["seconds"])
                print(f"{rate:.0f} results/s, peak {farm.peak_mib():.0f} MiB, {farm.metric('lapsed_leases_total'):.0f} leases lapsed")
                if restarted:
                    print(f"/workers {seconds(lambda: farm.get('/workers')):.3f} s, /metrics {seconds(lambda: farm.get('/metrics')):.3f} s")
                    break
                print(f"restarted in {farm.restart():.1f} s")
                since, restarted, were_away = counts["seconds"], True, False


def durable_rate(farm, batch):
    campaign = farm.submit(5000, 20, 1000)
    rate = farm.rate(1000, 10, f"--batch={batch}")
    farm("cancel", campaign)
    return rate


def ingest(options):
    for batch in options.batches:
        turns = []
        for _ in range(options.rounds):
            with Loaded() as farm:
                turns.append((farm.rate(1000, 5, f"--batch={batch}", "--discard"), durable_rate(farm, batch)))
        discarded, durable = zip(*turns)
        print(f"{batch} a message: discarded {interval(discarded)}/s, durable {interval(durable)}/s, ratio {interval([b / a for a, b in turns])}")


def fetch(options: argparse.Namespace) -> None:
    """Many clients download one bundle at once, until all have it or the time is up. `list` runs meanwhile."""
    with Loaded() as farm, ThreadPoolExecutor() as threads:
        farm.submit(5, 2, 1)
        size = [f"--clients={options.clients}", f"--stalled={options.stalled}", f"--megabytes={options.megabytes}"]
        counts = farm.generate("fetch", *size, f"--seconds={options.seconds}")
        next(counts)
        downloads = threads.submit(list, counts)
        latencies: list[float] = []
        while not (latencies and downloads.done()):
            latencies.append(seconds(lambda: farm("list"), 1))
            time.sleep(0.2)
        last = downloads.result()[-1]
        print(f"{last['bytes'] / 1e9:.1f} GB in {last['seconds']:.0f} s, {last['finished']} downloads finished")
        print(f"list, {len(latencies)} times: median {statistics.median(latencies):.3f} s, worst {max(latencies):.3f} s")
        print(f"the coordinator's peak: {farm.peak_mib():.0f} MiB")


def queries(farm):
    campaign, earlier = (it["campaign"] for it in farm("list"))
    signature = farm("failures", campaign)["signatures"][0]
    cell, run = signature["occurrences"][0]["cell"], signature["example_run"]
    passing = farm.get(f"/campaigns/{campaign}/cells/1").split('href="/runs/')[-1][:13]
    at = f"/campaigns/{campaign}"
    pages = {
        "campaigns": "/", "campaign": at, "campaign, filtered": f"{at}?test=test1&show=failing", "cell": f"{at}/cells/{cell}",
        "signature": f"{at}/signatures/{signature['id']}", "run": f"/runs/{run}", "test's history": "/history?test=Test0",
        "flaky tests": "/history", "signatures": "/signatures", "workers": "/workers", "metrics": "/metrics",
    }  # fmt: skip
    commands = {
        "list": ["list"], "report": ["report"], "report --baseline": ["report", "--baseline", earlier], "failures": ["failures"],
        "failures SIGNATURE": ["failures", campaign, signature["id"]], "artifacts RUN": ["artifacts", run],
        "repro --print, a passing run": ["repro", "--print", passing], "history TEST": ["history", "Test0"], "history": ["history"],
        "history --signatures": ["history", "--signatures"], "workers": ["workers"],
        **{f"report --format {it}": ["report", "--format", it] for it in ["markdown", "problemlist"]},
    }  # fmt: skip
    call = lambda arguments: subprocess.run(farm.command(*arguments), check=True, stdout=subprocess.DEVNULL)
    times = {f"page: {name}": seconds(lambda: farm.get(path)) for name, path in pages.items()}
    times |= {name: seconds(lambda: call(arguments)) for name, arguments in commands.items()}
    backup = farm.home / "backup"
    whole = {f"report --format {it}": ["report", "--format", it] for it in ["json", "csv", "junit", "html"]} | {
        "report --runs --json": ["report", "--runs", "--json"], "artifacts --json": ["artifacts", "--json"],
        "failures --regroup": ["failures", "--regroup"], "backup": ["backup", backup], "restore": ["restore", backup, farm.home / "restored"],
    }  # fmt: skip
    times |= {f"whole: {name}": seconds(lambda: call(arguments), 1) for name, arguments in whole.items()}
    read = lambda name: subprocess.run([LOAD, farm.home / "farm", "read", name], check=True, stdout=subprocess.DEVNULL)
    return times | {f"whole: {name}": seconds(lambda: read(name), 1) for name in ["GetReport", "ListRuns"]}


def store(options):
    """A tiny store beside one with many runs of each of many cells. Each has an earlier campaign, as a baseline."""
    with Loaded() as tiny, Loaded() as large:
        for farm, matrix in [(tiny, (5, 2, 1)), (tiny, (5, 2, 10)), (large, (options.cells // 20, 20, 1))]:
            farm.finish(farm.submit(*matrix))
        began = time.monotonic()
        filled = large.submit(options.cells // 20, 20, options.runs)
        large.finish(filled)
        stored = large.metric('store_bytes{part="results"}') / 2**20
        print(f"{large('list')[0]['totals']} in {time.monotonic() - began:.0f} s, {stored:.0f} MiB, peak {large.peak_mib():.0f} MiB")
        print(f"restart: {large.restart():.2f} s")
        for (name, small), big in zip(queries(tiny).items(), queries(large).values()):
            print(f"{name:34}{small * 1000:8.0f} ms{big * 1000:8.0f} ms")
        print(f"peak after these: {large.peak_mib():.0f} MiB")
        turns = [(durable_rate(tiny, 10), durable_rate(large, 10)) for _ in range(options.rounds)]
        if turns:
            print(f"results/s on the large store over the tiny one: {interval([b / a for a, b in turns])} of {interval([a for a, _ in turns])}")
        print(f"a million cells accepted: {seconds(lambda: large.submit(50_000, 20, 3), 1):.2f} s")
        list(large.play(100, 3, "--batch=10"))
        print(f"restart with them running: {large.restart():.2f} s")
        print(f"cancelled: {seconds(lambda: large('cancel', 'last'), 1):.2f} s")
        print(f"the large campaign extended: {seconds(lambda: large('extend', '--detach', filled), 1):.2f} s")
        large("cancel", filled)
        print(f"and deleted: {seconds(lambda: large('delete', filled), 1):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["workers", "ingest", "store", "fetch"])
    parser.add_argument("--workers", type=int, default=10_000)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clients", type=int, default=1000)
    parser.add_argument("--stalled", type=int, default=0, help="how many of the clients read nothing")
    parser.add_argument("--megabytes", type=int, default=300)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        globals()[options.what](options)
    finally:
        shutil.rmtree(top)
