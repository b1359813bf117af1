"""Every shipped recipe trains with a tiny model substituted, and plans at its real model's shape."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from product import PROGRAMS, TIMEOUT_SECONDS, Run, execute, free_port, trainyard

CONFIGS = (PROGRAMS / "configs").resolve()
SHORT = ("train.max_steps=2", "parallel.device=cpu", "generate.max_new_tokens=2", "eval.verdict=false")
LLAMA = ("model.source=preset:tiny-llama",)
QWEN = ("model.source=preset:tiny-qwen2",)
IMAGES = ("data.train=/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz",)
STAND_INS = {
    "quick-start": LLAMA,
    "tiny-pretrain": (),
    "fashion-mnist": IMAGES,
    "speech": (*LLAMA, "model.encoder=preset:tiny-whisper", "generate.clips=1"),
    "dpo": LLAMA,
    "orpo": LLAMA,
    "simpo": LLAMA,
    "kto": LLAMA,
    "distill": (*LLAMA, "objective.teacher=preset:tiny-qwen2"),
    # Random weights give no right answers, but some completions have a digit.
    "grpo": (*LLAMA, "objective.rewards=['regex:[0-9]']", "objective.max_new_tokens=16", "eval.rows=4"),
    "qwen-lora": QWEN,
    "qlora": QWEN,
    "qwen3.5-lora": ("model.source=preset:tiny-qwen3.5",),
    "gemma4-lora": ("model.source=preset:tiny-gemma4",),
    "granite-moe": ("model.source=preset:tiny-granite-moe",),
    "moe-qlora": ("model.source=preset:tiny-qwen3-moe",),
    "gpt-oss-lora": ("model.source=preset:tiny-gpt-oss",),
    "llama2-13b-zero3": (*LLAMA, "parallel.ranks=2"),
    "gpt2-auto-placement": ("model.source=preset:tiny-gpt2",),
    "pretrain": (*QWEN, "model.tokenizer=auto", "train.epochs=2"),
    "alexnet-pipeline": IMAGES,
    # WarmupLR begins with two steps at learning rate 0.
    "deepspeed": (*LLAMA, "train.max_steps=3"),
    "two-machines": QWEN,
}


def recipe_named(name):
    (recipe,) = CONFIGS.rglob(f"{name}.yaml")
    return recipe


def assert_few_steps(folder, ranks=None):
    run = Run(folder, {})
    assert run.status()["state"] == "finished"
    assert [row["grad_norm"] > 0 for row in run.metrics()] in ([True] * 2, [True] * 3)
    assert ranks in (None, len(run.memory()))


def test_no_recipe_is_left_out():
    shipped = [path for pattern in ("*.yaml", "examples/*.yaml") for path in CONFIGS.glob(pattern)]
    assert sorted(path.stem for path in shipped) == sorted(STAND_INS)


@pytest.mark.parametrize("name", STAND_INS)
def test_a_recipe_trains(name, tmp_path, monkeypatch):
    recipe = recipe_named(name)
    if name == "speech":
        if not Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").exists():
            pytest.skip("Asterisk's transcripts are not installed")
        (tmp_path / "data").mkdir()
        execute("cp", recipe, tmp_path)
        execute("cp", CONFIGS / "data/pack-asterisk.sh", tmp_path / "data")
        monkeypatch.setenv("TRAINYARD", str(PROGRAMS / "trainyard"))
        execute(tmp_path / "data/pack-asterisk.sh")
        recipe = tmp_path / recipe.name
    trainyard("train", recipe, *SHORT, *STAND_INS[name], f"output={tmp_path / 'run'}")
    assert_few_steps(tmp_path / "run", yaml.safe_load(recipe.read_text()).get("parallel", {}).get("ranks"))


def test_the_13b_recipe_needs_what_its_comments_say():
    shape = ("model.source=preset:llama2-13b", "parallel.device=cpu", "parallel.ranks=8")
    plan = json.loads(trainyard("check", recipe_named("llama2-13b-zero3"), *shape, "--plan-only", "--json"))

    assert 8 * plan["host_bytes_per_rank"] == pytest.approx(235e9, rel=0.02)
    assert plan["checkpoint_bytes"] == pytest.approx(156e9, rel=0.01)


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Runs commands side by side, each with a port and the settings of a short run."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{PROGRAMS}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    port = free_port()

    def run_all(commands):
        settings = [*SHORT, *QWEN, f"output={tmp_path / 'run'}"]
        started = [subprocess.Popen(["timeout", str(TIMEOUT_SECONDS), *words, *settings]) for words in commands(port)]
        assert [process.wait() for process in started] == [0] * len(started)
        assert_few_steps(tmp_path / "run", ranks=2)

    return run_all


def test_the_torchrun_script_joins_two_agents(launch, monkeypatch):
    monkeypatch.setenv("RANKS_PER_MACHINE", "1")
    monkeypatch.setenv("PET_LOCAL_ADDR", "127.0.0.1")
    launch(lambda port: [[CONFIGS / "examples/two-machines-torchrun.sh", node, f"127.0.0.1:{port}"] for node in "01"])


def test_the_slurm_script_joins_two_tasks(launch, tmp_path):
    # A fake srun that runs one task, with the variables that the test sets.
    (tmp_path / "srun").write_text('#!/bin/sh\nshift\nexec "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    step = ["SLURM_JOB_ID=1", "SLURM_STEP_ID=0", "SLURM_NTASKS=2", "SLURM_LOCALID=0", "SLURM_STEP_TASKS_PER_NODE=1(x2)"]
    script = [CONFIGS / "examples/two-machines-slurm.sh", recipe_named("two-machines")]
    master = ["SLURM_STEP_NODELIST=localhost,other"]
    launch(
        lambda port: [
            ["env", *step, *master, f"MASTER_PORT={port}", f"SLURM_PROCID={task}", f"SLURM_NODEID={task}", *script]
            for task in "01"
        ]
    )
