"""Resident memory (RSS) stays flat, close to the plan, and within `ulimit`."""

import json
import os
import random
import sys

import materials
import pytest
from product import PROGRAMS, attempt, execute, write_recipe
from settings import NO_VALIDATION
from transformers import LlamaConfig

# Large enough to use the matmul path that caches a kernel per shape.
WIDE = LlamaConfig(
    num_hidden_layers=1, hidden_size=512, intermediate_size=1024, num_attention_heads=8, **materials.SHARED
)
# Prints a command's peak RSS in KiB. A direct child would inherit this process's peak.
PEAK_OF = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def mixed_lengths(lab, steps, changes):
    if not (lab.folder / "wide").exists():
        materials.write_model("wide", lab.folder / "wide", WIDE)
    # The step that needs the most memory comes last.
    lengths = [*random.Random(0).sample(range(64, 260), steps - 1), 1000]
    rows = materials.write_rows(lab.folder / f"mixed-{steps}.jsonl", materials.token_rows(lengths, seed=1))
    data = {"data.train": rows, "data.shuffle": False, "data.max_length": 1000, **NO_VALIDATION}
    steps = {"train.batch_size": 1, "train.epochs": 1, "checkpoint.every_steps": 0}
    return lab.prepare("wide", {**data, **steps, **changes})


@pytest.mark.parametrize(
    "changes",
    [
        {"checkpoint.every_steps": 40},
        {"train.precision": "bf16", "model.lora.rank": 8},
        pytest.param({}, marks=pytest.mark.slow),
    ],
    ids=["saves", "lora-bf16", "saves-last"],
)
def test_rss_is_flat_near_the_plan_and_reported_consistently(lab, changes):
    recipe, run = mixed_lengths(lab, 60, changes)
    planned = json.loads(execute(PROGRAMS / "trainyard", "check", recipe, "--json"))["peak_bytes_per_rank"]
    counted = 1024 * int(execute(sys.executable, "-c", PEAK_OF, PROGRAMS / "trainyard", "train", recipe))
    peaks = [row["peak_bytes"] for row in run.metrics()]
    (rank,) = run.memory()

    assert counted < 1.05 * peaks[9]
    assert counted == pytest.approx(planned, rel=0.15)
    assert rank["estimated_bytes"] == planned
    # A rank reserves its planned memory at the start, so only tensor bytes can reveal an overestimate.
    assert rank["peak_tensor_bytes"] == pytest.approx(rank["estimated_tensor_bytes"], rel=0.15)
    assert [peaks[-1], rank["peak_bytes"]] == pytest.approx([counted, counted], rel=0.02)


@pytest.mark.slow
def test_a_corpus_does_not_become_resident_as_it_is_read(lab):
    rows = lab.folder / "corpus.jsonl"
    rows.write_text((json.dumps({"input_ids": [7] * 250}) + "\n") * 60_000)
    steps = {"train.batch_size": 16, "train.max_steps": 80, "checkpoint.every_steps": 0, **NO_VALIDATION}
    run = lab.train("llama-tied", {"data.train": rows, "data.max_length": 250, "data.shuffle": True, **steps})
    peaks = [row["peak_bytes"] for row in run.metrics()]
    # The tokenized data takes 60 MB.
    assert peaks[-1] - peaks[3] < 10e6


def test_the_plan_has_a_checkpoint_copy_only_for_a_save_before_the_end(lab):
    def copy_bytes(steps):
        recipe, _ = mixed_lengths(lab, 3, {"train.epochs": 3, "train.max_steps": steps})
        return json.loads(execute(PROGRAMS / "trainyard", "check", recipe, "--json"))["parts"]["snapshot"]

    assert copy_bytes(3) == 0 < copy_bytes(4)


def test_the_plan_counts_the_images_that_a_rank_holds(tmp_path):
    def overhead(count):
        size = count.to_bytes(4)
        (tmp_path / "images-idx3").write_bytes(b"\0\0\x08\3" + size + (28).to_bytes(4) * 2 + bytes(784 * count))
        (tmp_path / "labels-idx1").write_bytes(b"\0\0\x08\1" + size + b"\0\1" * (count // 2))
        settings = {"task": "image", "model.source": "preset:alexnet", "data.train": tmp_path / "images-idx3"}
        recipe = write_recipe(tmp_path / "recipe.yaml", {**settings, "train.batch_size": 8, "parallel.device": "cpu"})
        return json.loads(execute(PROGRAMS / "trainyard", "check", recipe, "--json"))["parts"]["overhead"]

    assert overhead(10_100) - overhead(100) == pytest.approx(10_000 * 28 * 28, rel=0.05)


@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_ulimit_rejects_what_cannot_fit_and_accepts_what_does(lab, flag):
    recipe, run = mixed_lengths(lab, 3, {"train.micro_batch_size": 1})

    def under(limit, *arguments):
        script = f'ulimit {flag} {limit // 1024} && exec "$@"'
        return attempt("bash", "-c", script, "bash", PROGRAMS / "trainyard", *arguments)

    ample = {"-v": 5 * 10**9 + 2 * 10**8 * os.cpu_count(), "-d": 2 * 10**9 + 2 * 10**7 * os.cpu_count()}[flag]
    plan = json.loads(under(ample, "check", recipe, "--json").stdout)
    least = ample - plan["available_bytes_per_rank"] + plan["peak_bytes_per_rank"]

    refused = under(least - 10**7, "train", recipe)
    assert refused.returncode == 2 and f"`ulimit {flag}` is" in refused.stderr, refused.stderr
    assert not run.folder.exists()
    admitted = under(least + 10**7, "train", recipe)
    assert admitted.returncode == 0, admitted.stderr
    assert len(run.metrics()) == 3 and run.events("restarted") == []
