#!/usr/bin/env python3
"""Measures a coordinator on loopback: sending a test tree, and storing recordings and large files."""

import argparse
import contextlib
import http.client
import itertools
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import common
from common import JTFARM, interval, jtfarm, setting

top = Path(tempfile.mkdtemp(prefix="farm-"))
names = itertools.count()


def on_workers():
    return ["--jdk", f"worker:{setting('JDK17')}", "--platform", "x86_64"]


class Farm(contextlib.ExitStack):
    def __init__(self, with_worker, prepare=lambda home: None, options=()):
        super().__init__()
        self.home = top / str(next(names))
        prepare(self.home)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = "127.0.0.1:%d" % probe.getsockname()[1]
        subprocess.run([JTFARM, "init", self.home / "farm", "--address", self.address], check=True, stdout=subprocess.DEVNULL)
        self.coordinator = self.start("coordinator", self.home / "farm", *options)
        join = (self.home / "farm/operator.join").read_bytes()
        while subprocess.run([JTFARM, "--data-dir", self.home / "client", "login"], input=join, capture_output=True).returncode:
            time.sleep(0.05)
        if with_worker:
            self.start_worker()

    def start_worker(self, *options):
        return self.start("worker", "--data-dir", self.home / "worker", "--join", self.home / "farm/worker.join", *options)

    def start(self, *arguments):
        process = self.enter_context(subprocess.Popen([JTFARM, *arguments], stderr=subprocess.DEVNULL))
        self.callback(process.terminate)
        return process

    def __call__(self, *arguments):
        return jtfarm(self.home / "client", "--coordinator", self.address, *arguments)

    def get(self, path):
        connection = http.client.HTTPSConnection(self.address, context=ssl.create_default_context(cafile=self.home / "farm/ca.pem"))
        token = (self.home / "farm/viewer.join").read_text().split("/")[4]
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        assert response.status == 200, (path, response.status)
        return response.read().decode()

    def peak_mib(self):
        return int(Path(f"/proc/{self.coordinator.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def failing_test(self, body):
        (self.home / "suite").mkdir()
        (self.home / "suite/TEST.ROOT").touch()
        source = "/* @test */ public class Fails { public static void main(String[] a) throws Exception { %s throw new Error(); } }"
        (self.home / "suite/Fails.java").write_text(source % body)
        return self.home / "suite"


def disk(path):
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


def timed(action):
    subprocess.run("sync")
    return common.timed(action)


def sending():
    tree = top / "test"
    shutil.copytree(setting("OPENJDK_TESTS"), tree, symlinks=True)
    edited = tree / "jdk/java/lang/StackWalker/WalkFunction.java"
    print(sum(path.is_file() for path in tree.rglob("*")), "files")
    first, again, piped = [], [], []
    for turn in range(3):
        with Farm(with_worker=False) as farm:
            submit = lambda: farm("run", "--detach", *on_workers(), "--send", tree, f"{tree}/jdk:tier1")
            first.append(timed(submit))
            edited.write_text(edited.read_text() + "\n")
            again.append(timed(submit))
            (farm.home / "copy").mkdir()
            pipe = f"tar -c . | zstd | zstd -d | tar -x -C {farm.home}/copy"
            piped.append(timed(lambda: subprocess.run(pipe, shell=True, cwd=tree, check=True)))
    print(f"first {interval(first)} s, tar and zstd {interval(piped)} s, ratio {interval([a / b for a, b in zip(first, piped)])}")
    print(f"after one edit {interval(again)} s")


def recordings():
    with Farm(with_worker=True) as farm:
        failed = farm("run", "-n", 1000, "--jfr", *on_workers(), farm.failing_test(""))["totals"]["failed"]
        stored = disk(farm.home / "farm/volumes")
        farm("artifacts", "--output", farm.home / "saved")
        files = list((farm.home / "saved").rglob("*.jfr"))
        subprocess.run(["zstd", "-3", "-q", *files], check=True)
        plain, compressed = (sum(Path(f"{file}{suffix}").stat().st_size for file in files) for suffix in ["", ".zst"])
        print(f"{failed} runs, {len(files)} recordings, {plain / 1e6:.1f} MB; under zstd -3 {compressed / 1e6:.1f} MB")
        print(f"volumes, with the .jtr files: {stored / 1e6:.1f} MB, {stored / compressed:.2f} of that")


def volume():
    # The first run leaves 1 GiB and 72 more leave 128 MiB each, none of it compressible.
    body = """
        Long seed = Long.getLong("jdk.test.lib.random.seed");
        int megabytes = new java.io.File("%s").createNewFile() ? 1024 : 128;
        var random = seed == null ? new java.util.SplittableRandom() : new java.util.SplittableRandom(seed);
        try (var out = new java.io.FileOutputStream("noise.jfr")) {
            byte[] block = new byte[1 << 20];
            for (int i = 0; i < megabytes; i++) { random.nextBytes(block); out.write(block); }
        }
    """
    with Farm(with_worker=True) as farm:
        seconds = timed(lambda: farm("run", "-n", 73, *on_workers(), farm.failing_test(body % (farm.home / "first"))))
        kept = [file for run in farm("artifacts") for file in run["artifacts"] if file["blake3"]]
        largest = max(farm("artifacts"), key=lambda run: run["artifacts"][1]["size"])
        farm("artifacts", largest["run"], "--output", farm.home / "saved")
        peak = farm.peak_mib()
        stored = disk(farm.home / "farm")
        farm("delete", "last")
        print(f"{sum(file['size'] for file in kept) / 2**30:.2f} GiB in {seconds:.0f} s; the coordinator peaked at {peak:.0f} MiB")
        print(f"disk {stored / 2**30:.2f} GiB, and {disk(farm.home / 'farm') / 2**20:.1f} MiB after delete")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sending", "recordings", "volume"])
    try:
        globals()[parser.parse_args().part]()
    finally:
        shutil.rmtree(top)
