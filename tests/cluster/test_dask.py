"""A real `dask scheduler` and two `dask worker` processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest

from support import COMMAND, LAB, ROOT, run

FILES = sorted(LAB.glob("*_loss.?.pcap"))
DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import Client

    folder, started = tmp_path_factory.mktemp("dask"), []

    def start(*words):
        command = [*DASK, *words, *LOOPBACK, "--scheduler-file", "scheduler.json"]
        started.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        wait_for((folder / "scheduler.json").exists)
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        yield address, started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_the_output_equals_that_without_dask(cluster):
    files = [*map(os.path.relpath, FILES), "absent.pcap"]
    alone, shared = (run("analyze", "--each", *files, *more) for more in ([], ["--cluster", cluster[0]]))
    assert alone.returncode == 2
    assert (shared.returncode, shared.stdout, shared.stderr) == (2, alone.stdout, alone.stderr)


def holds(process, path):
    links = f"/proc/{process.pid}/fd"
    return any(os.path.realpath(f"{links}/{name}") == os.path.realpath(path) for name in os.listdir(links))


def test_a_worker_that_is_killed_mid_run_changes_nothing(cluster, cli, tmp_path):
    address, workers = cluster
    # A pipe holds one worker inside its task. The worker that takes over finds a plain file under that name.
    slow, plain = tmp_path / "slow.pcap", tmp_path / "plain.pcap"
    os.mkfifo(slow)
    pipe = os.open(slow, os.O_RDWR)
    files = [*FILES[:6], slow, *FILES[6:]]
    command = [*COMMAND, "analyze", "--each", *map(str, files), "--json", "--cluster", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as analysis:
        try:
            victim = wait_for(lambda: next((worker for worker in workers if holds(worker, slow)), None))
            plain.write_bytes(FILES[0].read_bytes())
            plain.replace(slow)
            victim.kill()
            output, _ = analysis.communicate(timeout=120)
        finally:
            analysis.kill()
            os.close(pipe)
    assert analysis.returncode == 0
    expected = [{"file": str(file), "error": None, **cli("analyze", file, "--json").json} for file in files]
    assert json.loads(output)["reports"] == expected


def test_local_starts_a_cluster_of_its_own():
    alone, local = (run("analyze", "--each", *FILES[:3], "--json", *more) for more in ([], ["--cluster", "local"]))
    assert (local.returncode, local.stdout, local.stderr) == (0, alone.stdout, b"")


def test_a_scheduler_that_does_not_answer_gets_one_message():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        hurried = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "200ms"}
        done = run("analyze", "--each", FILES[0], "--cluster", address, env=hurried)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"cannot reach a Dask scheduler" in done.stderr


@pytest.mark.parametrize("lacking", ["scheduler", "worker"])
def test_a_part_of_the_cluster_without_rdmascope(tmp_path, lacking):
    from distributed import Client

    (tmp_path / "rdmascope.py").write_text("raise ModuleNotFoundError('No module named rdmascope')")
    place, started = tmp_path / "scheduler.json", []
    try:
        for words in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"]):
            environment = os.environ | ({"PYTHONPATH": str(tmp_path)} if words[0] == lacking else {})
            command = [*DASK, *words, *LOOPBACK, "--scheduler-file", place]
            started.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        wait_for(place.exists)
        with Client(scheduler_file=str(place), set_as_default=False) as client:
            client.wait_for_workers(1, timeout=90)
            done = run("analyze", "--each", FILES[0], "--cluster", client.scheduler.address)
    finally:
        for process in started:
            process.kill()
            process.wait()
    if lacking == "scheduler":
        assert (done.returncode, done.stdout) == (0, run("analyze", "--each", FILES[0]).stdout)
    else:
        assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
        assert b"cannot import rdmascope" in done.stderr


def test_a_job_is_judged_alike_on_dask():
    folder = ROOT / "src/rdmascope/cli/demo-job"
    here, there = run("job", folder, "--json"), run("job", folder, "--json", "--cluster", "local")
    assert json.loads(there.stdout)["findings"][0]["code"] == "straggler"
    assert there.stdout == here.stdout
