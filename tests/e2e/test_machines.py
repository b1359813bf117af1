"""A multi-node run equals the single-node run. Every node here is 127.0.0.1."""

import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

import pytest
from product import LOOPBACK, PROGRAMS, TIMEOUT_SECONDS, attempt, free_port, is_free, trainyard
from settings import ENDLESS, layout, pipeline

ENGINE = PROGRAMS / "trainyard-engine"
SHUFFLED = {**ENDLESS, "data.shuffle": True}
LOCAL = {**SHUFFLED, "train.epochs": 2}
AUTO_RANKS = {"parallel.ranks": "auto"}


def listening_addresses(pids):
    """Returns the addresses in the kernel's hexadecimal form."""
    sockets = set()
    for link in (link for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            sockets.add(str(link.readlink()))
    tables = [table for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if table.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def steer_and_stop(machines, run, ranks, supervisors=()):
    # Train past the checkpoint that the run resumed from, so that the save below writes a new one.
    machines.wait_for_step(run, 4)
    trainyard("pause", run.folder)
    paused = run.status()
    assert (paused["state"], len(paused["pids"]), paused["hosts"]) == ("paused", ranks, [socket.gethostname()] * ranks)
    assert listening_addresses([*paused["pids"], *(process.pid for process in supervisors)]) == {"0100007F"}

    trainyard("save", run.folder)
    assert len(list(run.checkpoint(paused["step"]).glob("rank_*.safetensors"))) == ranks
    assert run.status()["step"] == paused["step"]

    trainyard("continue", run.folder)
    machines.wait_for_step(run, max(paused["step"], 10) + 1)
    trainyard("stop", run.folder)
    machines.finish()
    assert run.status()["state"] == "stopped"


def assert_losses_are_the_local_runs(lab, run):
    expected = [row["loss"] for row in lab.train("llama-tied", LOCAL).metrics()]
    assert len(expected) == 10
    assert [row["loss"] for row in run.metrics()[:10]] == pytest.approx(expected, rel=1e-5)


def test_two_torchrun_agents_train_one_run(lab, machines):
    recipe, run = lab.prepare("llama-tied", {**SHUFFLED, **layout(2, zero=3, micro_batch_size=2), **AUTO_RANKS})
    meeting = ["--nnodes=2", f"--master-addr={LOOPBACK}", f"--master-port={free_port()}", f"--local-addr={LOOPBACK}"]
    for node in (1, 0):
        agent = [sys.executable, "-m", "torch.distributed.run", *meeting, f"--node-rank={node}", "--no-python"]
        machines.start(*agent, ENGINE, "train", recipe)

    steer_and_stop(machines, run, ranks=2)
    assert_losses_are_the_local_runs(lab, run)


def test_two_nodes_train_one_run_and_resume_it(lab, machines):
    recipe, run = lab.prepare("llama-tied", {**SHUFFLED, **pipeline(2, replicas=2)})
    nodes = ["--nodes", 2, "--master", f"{LOOPBACK}:{free_port()}"]

    def on_both(*arguments):
        return [machines.start(PROGRAMS / "trainyard", *arguments, *nodes, "--node-rank", node) for node in (1, 0)]

    # Stop at max_steps, so that the losses compared below come from before and after a resume.
    on_both("train", recipe, "train.max_steps=3", "parallel.ranks=auto", "--resume-if-present")
    machines.finish()
    assert len(list(run.checkpoint(3).glob("rank_*.safetensors"))) == 2
    on_both("train", recipe, "train.max_steps=3", "parallel.ranks=auto", "--resume-if-present")
    machines.finish()
    assert (len(run.metrics()), run.events("resumed")) == (3, [])

    supervisors = on_both("resume", run.folder, "train.max_steps=0", "parallel.ranks=4")
    steer_and_stop(machines, run, ranks=4, supervisors=supervisors)
    assert_losses_are_the_local_runs(lab, run)
    assert all("Stopped at step" in machines.logs[process].read_text() for process in supervisors)


def start_slurm_step(machines, tasks_per_node, places, arguments_of_task):
    """Sets no MASTER_ADDR or MASTER_PORT. The job id is chosen so that the port derived from it is free."""
    job = next(job for job in range(os.getpid(), os.getpid() + 1000) if is_free(20000 + (17 * job + 3) % 10000))
    step = {
        "SLURM_JOB_ID": job,
        "SLURM_STEP_ID": 3,
        "SLURM_NTASKS": len(places),
        "SLURM_STEP_NODELIST": "127.0.0.[1,1]",
        "SLURM_STEP_TASKS_PER_NODE": tasks_per_node,
    }
    return [
        machines.start(ENGINE, *arguments_of_task(task), **step, SLURM_PROCID=task, SLURM_NODEID=node, SLURM_LOCALID=at)
        for task, (node, at) in enumerate(places)
    ]


def test_slurm_tasks_train_one_run_and_save_when_time_is_up(lab, machines):
    recipe, run = lab.prepare("llama-tied", {**SHUFFLED, **layout(3, zero=2), **AUTO_RANKS})
    tasks = start_slurm_step(machines, "2,1", [(0, 0), (0, 1), (1, 0)], lambda _: ["train", recipe])
    machines.wait_for_step(run, 10)
    trainyard("pause", run.folder)
    assert run.status()["pids"] == [task.pid for task in tasks]
    assert listening_addresses(task.pid for task in tasks) == {"0100007F"}
    trainyard("continue", run.folder)

    tasks[2].send_signal(signal.SIGTERM)

    machines.finish()
    assert run.status()["state"] == "stopped"
    assert run.checkpoint(run.status()["step"]).exists()
    assert_losses_are_the_local_runs(lab, run)


def test_slurm_tasks_that_disagree_are_all_rejected(lab, machines):
    recipe, run = lab.prepare("llama-tied", {**LOCAL, **AUTO_RANKS})
    tasks = start_slurm_step(machines, "1(x2)", [(0, 0), (1, 0)], lambda task: ["train", recipe, f"train.seed={task}"])

    for task in tasks:
        assert task.wait(timeout=TIMEOUT_SECONDS) == 2, machines.output()
        assert "has 1 for train.seed, but rank 0 has 0" in machines.logs[task].read_text()
    assert not run.folder.exists()


# Like a Debian host name, 127.1 resolves to loopback without looking like it. The interface keeps the test on loopback.
MASTERS = [("127.1", {"GLOO_SOCKET_IFNAME": "lo"}, "0100007F"), ("127.0.0.2", {}, "0200007F")]


@pytest.mark.parametrize("launcher", ["nodes", "variables"])
@pytest.mark.parametrize(("master", "variables", "expected"), MASTERS)
def test_every_listener_is_on_the_master_weights_one_address(lab, machines, launcher, master, variables, expected):
    recipe, run = lab.prepare("llama-tied", {**SHUFFLED, **AUTO_RANKS})
    port = free_port()
    for rank in (0, 1):
        if launcher == "nodes":
            options = ["--nodes", 2, "--node-rank", rank, "--master", f"{master}:{port}"]
            machines.start(PROGRAMS / "trainyard", "train", recipe, *options, **variables)
        else:
            place = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
            machines.start(ENGINE, "train", recipe, **place, MASTER_ADDR=master, MASTER_PORT=port, **variables)
    machines.wait_for_step(run, 1)
    assert listening_addresses({*run.status()["pids"], *(process.pid for process in machines.logs)}) == {expected}
    trainyard("stop", run.folder)
    machines.finish()


def test_commands_of_one_process_ignore_a_launchers_leftovers(lab, tmp_path):
    run = lab.train("llama-tied", {})
    salloc = ["SLURM_STEP_TASKS_PER_NODE=1", "SLURM_NTASKS=4", "SLURM_PROCID=0", "SLURM_LOCALID=0", "SLURM_NODEID=0"]
    leftovers = ["RANK=3", "LOCAL_WORLD_SIZE=many", "MASTER_PORT=none"]
    generate = ["generate", run.folder, "Hi", "--max-new-tokens", 4]
    for variables, command in [
        (salloc, generate),
        (leftovers, generate),
        (leftovers, ["check", lab.prepare("llama-tied", layout(2, zero=2))[0], "--plan-only"]),
        (leftovers, ["export", run.folder, "--format", "hf", "--out", tmp_path / "export"]),
    ]:
        result = attempt("env", *variables, PROGRAMS / "trainyard", *command)
        assert result.returncode == 0, result.stderr
