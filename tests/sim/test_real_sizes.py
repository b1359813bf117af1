"""Runs real models' shapes on simulated GPUs without values, using the real allocator and simulated time."""

import json
import random
import statistics

import pytest
import yaml
from product import PROGRAMS, Run, attempt, overrides, trainyard, write_recipe

METHODS = {"full": {}, "lora": {"model.lora.rank": 16}, "qlora": {"model.lora.rank": 16, "model.quantize": "nf4"}}
STEPS = 30
slow = pytest.mark.slow


def case(*values, quick=False):
    return pytest.param(*values, marks=() if quick else slow)


class Experiment:
    """`rows` is one length, or "ragged": mostly a few hundred tokens, with some of 20 and some of 4,000."""

    def __init__(self, folder, model, rows, batch_size, steps, changes):
        generator = random.Random(0)
        with (folder / "rows.jsonl").open("w") as file:
            for _ in range(batch_size * steps):
                length = min(4000, 20 + int(generator.lognormvariate(5.3, 1))) if rows == "ragged" else rows
                print(json.dumps({"input_ids": [5] * length}), file=file)
        settings = {"model.source": f"preset:{model}", "data.train": folder / "rows.jsonl", "train.epochs": 1}
        settings |= {"data.max_length": 4000 if rows == "ragged" else rows, "train.batch_size": batch_size}
        self.folder = folder
        self.recipe = write_recipe(folder / "recipe.yaml", {**settings, "train.max_restarts": 0, **changes})
        self.runs = 0

    def check(self, changes=None):
        return json.loads(
            attempt(PROGRAMS / "trainyard", "check", self.recipe, "--json", *overrides(changes or {})).stdout
        )

    def train(self, changes=None):
        self.runs += 1
        run = Run(self.folder / f"run-{self.runs}", {})
        trainyard("train", self.recipe, *overrides({**(changes or {}), "output": run.folder}))
        return run


def clocks(machine, ranks):
    """Returns each measurement's mean over the last run's steps, on the rank where it is largest."""
    reports = machine.reports()[-ranks:]
    keys = reports[0]["steps"][0]
    return {key: max(statistics.mean(step[key] for step in report["steps"]) for report in reports) for key in keys}


@pytest.mark.parametrize(
    ("model", "method", "rows", "gpu", "count", "changes"),
    [
        case("qwen2.5-0.5b", "full", "ragged", "t4", 1, {}, quick=True),
        case("qwen2.5-0.5b", "full", 16384, "t4", 2, {}),
        case("qwen2.5-0.5b", "full", "ragged", "h100", 1, {}),
        case("qwen2.5-0.5b", "full", "ragged", "t4", 1, {"train.precision": "fp32"}),
        case("qwen2.5-0.5b", "lora", 24, "rtx4090", 1, {"train.batch_size": 512}),
        case("qwen3-0.6b", "lora", "ragged", "t4", 1, {}),
        case("qwen3-0.6b", "full", 32768, "rtx5090", 1, {}),
        case("qwen3-0.6b", "lora", 16384, "h100", 1, {"train.deterministic": True, "train.recompute": True}),
        case("qwen3-0.6b", "qlora", "ragged", "rtx4090", 2, {}),
        case("qwen2.5-1.5b", "full", "ragged", "rtx4090", 2, {}, quick=True),
        case("qwen2.5-1.5b", "full", 8192, "t4", 4, {}),
        case("qwen2.5-1.5b", "lora", "ragged", "t4", 1, {"train.micro_batch_size": 8}),
        case("qwen2.5-1.5b", "full", "ragged", "rtx5090", 4, {"parallel.pipeline": 2}),
        case("qwen2.5-1.5b", "full", 2048, "rtx4090", 2, {"parallel.reduce_dtype": "bf16"}),
        case("qwen2.5-0.5b", "lora", 2048, "t4", 1, {"parallel.zero": 3, "parallel.placement": "cpu"}),
        case("gemma2-2b", "lora", 8192, "rtx4090", 1, {}),
        case("gemma2-2b", "qlora", "ragged", "t4", 1, {}),
        case("gemma3-1b", "lora", 16384, "t4", 1, {}),
        case("gemma3-1b", "full", "ragged", "h100", 1, {}),
        case("gemma4-e2b", "lora", 8192, "rtx4090", 1, {}),
        case("gemma4-e2b", "lora", "ragged", "rtx4090", 2, {"parallel.pipeline": 2}),
        case("gemma4-e2b", "full", "ragged", "h100", 2, {}),
        case("llama2-7b", "lora", 3500, "rtx4090", 1, {}, quick=True),
        case("llama2-7b", "qlora", "ragged", "t4", 1, {}),
        case("llama2-7b", "lora", "ragged", "t4", 2, {}),
        case("llama2-7b", "full", 4096, "rtx4090", 8, {}),
        case("llama2-7b", "full", "ragged", "h100", 2, {}),
        case("qwen2.5-7b", "full", 8192, "h100", 4, {}),
        case("qwen2.5-7b", "full", "ragged", "rtx5090", 8, {}),
        case("qwen2.5-7b", "qlora", 8192, "t4", 1, {}),
        case("qwen2.5-7b", "lora", 16384, "rtx5090", 1, {}),
        case("qwen3-8b", "lora", "ragged", "rtx4090", 3, {}),
        case("qwen3-8b", "lora", 32768, "h100", 1, {}),
        case("llama2-13b", "qlora", 4096, "t4", 1, {}),
        case("llama2-13b", "lora", "ragged", "rtx4090", 4, {"parallel.pipeline": 4}),
        case("qwen1.5-14b", "full", "ragged", "h100", 6, {}),
        case("qwen1.5-32b", "qlora", "ragged", "rtx5090", 1, {}),
        case("qwen1.5-32b", "lora", 4096, "rtx4090", 5, {}),
        case("qwen1.5-32b", "full", 2048, "h100", 8, {"optimizer.moments": "bf16"}),
        case("llama2-70b", "qlora", "ragged", "h100", 1, {}),
        case("llama2-70b", "qlora", 4096, "rtx5090", 2, {}),
        case("llama2-70b", "lora", "ragged", "h100", 7, {}),
        case("granite-3.1-1b-a400m", "lora", "ragged", "t4", 1, {}),
        case("qwen3-30b-a3b", "qlora", 4096, "h100", 1, {}),
        case("gpt-oss-20b", "lora", "ragged", "h100", 1, {}),
    ],
    ids=lambda value: "-".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else str(value),
)
def test_what_check_accepts_runs_and_peaks_as_planned(
    simulated, tmp_path, record_property, model, method, rows, gpu, count, changes
):
    batch_size = changes.get("train.batch_size", count * (16 if rows == "ragged" else 2))
    experiment = Experiment(tmp_path, model, rows, batch_size, STEPS, {**METHODS[method], **changes})
    with simulated(f"{gpu}:{count}", values=False) as machine:
        plan = experiment.check()
        assert plan["fits"], plan["misfit"]
        run = experiment.train()

    peak = max(rank["peak_bytes"] for rank in run.memory())
    held = max(report["peak_bytes"] for report in machine.reports())
    record_property("plan over peak", plan["peak_bytes_per_rank"] / peak)
    record_property("held over plan", held / (plan["peak_bytes_per_rank"] + plan["reserved_bytes_per_rank"]))
    assert len(run.metrics()) == STEPS
    assert plan["peak_bytes_per_rank"] == pytest.approx(peak, rel=0.1)


@pytest.mark.parametrize(("gpu", "changes"), [case("rtx4090", {}, quick=True), case("t4", METHODS["qlora"])])
def test_the_longest_rows_that_check_accepts_run(simulated, tmp_path, gpu, changes):
    def trial_of(length):
        return Experiment(tmp_path, "qwen3-8b", length, 1, 3, {**METHODS["lora"], "train.recompute": False, **changes})

    with simulated(gpu, values=False):
        fitting, too_long = 8, 4104
        while too_long - fitting > 8:
            middle = (fitting + too_long) // 2
            fitting, too_long = (middle, too_long) if trial_of(middle).check()["fits"] else (fitting, middle)
        assert 8 < fitting < 4096
        assert len(trial_of(fitting).train().metrics()) == 3


def test_a_slow_link_gets_a_pipeline_until_a_resume_changes_the_layout(simulated, tmp_path):
    def layout_of(run):
        parallel = yaml.safe_load((run.folder / "recipe.yaml").read_text())["parallel"]
        return parallel["ranks"], parallel["pipeline"]

    experiment = Experiment(tmp_path, "qwen2.5-0.5b", 512, 8, 4, {"train.max_steps": 1})
    with simulated("rtx4090:2", values=False, link=2):
        assert (
            experiment.check({"parallel.link_speed": 300})["pipeline"]
            == experiment.check({"parallel.zero": 1})["pipeline"]
            == 1
        )
        run = experiment.train()
        assert layout_of(run) == (2, 2)
    with simulated("rtx4090:2", values=False, link=300):
        trainyard("resume", run.folder, "train.max_steps=2")
        assert layout_of(run) == (2, 2)
        trainyard("resume", run.folder, "train.max_steps=3", "parallel.ranks=1")
        assert layout_of(run) == (1, 1)


def test_the_allocators_cache_does_not_fill_the_gpu(simulated, tmp_path):
    with simulated("h100", values=False) as machine:
        run = Experiment(tmp_path, "qwen2.5-0.5b", "ragged", 16, STEPS, {}).train()
    assert machine.reports()[0]["peak_bytes"] < 1.15 * run.memory()[0]["peak_bytes"] + 1e9


@pytest.mark.parametrize(
    ("model", "zero", "link", "rows", "micro_batches"),
    [
        case("llama2-7b", 2, 100, 2, 2, quick=True),
        case("llama2-7b", 3, 100, 3, 1),
        case("llama2-7b", 2, 300, 1, 1),
        case("llama2-7b", 3, 300, 1, 2),
        case("qwen2.5-7b", 2, 100, 2, 1),
        case("qwen2.5-7b", 3, 100, 3, 2),
        case("qwen2.5-7b", 2, 300, 1, 2),
        case("qwen2.5-7b", 3, 300, 1, 1),
    ],
)
def test_compute_overlaps_communication(simulated, tmp_path, record_property, model, zero, link, rows, micro_batches):
    """A rank's micro-batches are large enough that its backward pass takes longer than its collectives."""
    changes = {"parallel.zero": zero, "train.micro_batch_size": rows, "train.recompute": False}
    experiment = Experiment(tmp_path, model, 3072, 4 * micro_batches * rows, 3, changes)
    with simulated("h100:4", values=False, link=link) as machine:
        plan = experiment.check()
        experiment.train()
    step = clocks(machine, 4)
    record_property("exposed", step["exposed_link"] / step["link"])
    record_property("link over compute", step["link"] / step["compute"])
    assert step["exposed_link"] <= 0.15 * step["link"]
    assert plan["link_bytes_per_step"] == pytest.approx(step["link_bytes"], rel=0.01)
    assert plan["estimated_step_seconds"] == pytest.approx(step["seconds"], rel=0.2)


@slow
@pytest.mark.parametrize("link", [10, 300])
@pytest.mark.parametrize(
    ("model", "method", "rows", "gpu", "count"),
    [
        ("qwen2.5-7b", "full", 2048, "h100", 4),
        ("qwen2.5-1.5b", "full", "ragged", "rtx4090", 2),
        ("llama2-7b", "lora", 2048, "rtx4090", 4),
    ],
)
def test_the_default_layout_is_near_the_best(
    simulated, tmp_path, record_property, model, method, rows, gpu, count, link
):
    experiment = Experiment(tmp_path, model, rows, 128 if rows == "ragged" else 32, 3, METHODS[method])
    sizes = [{"train.micro_batch_tokens": 2**power} for power in range(11, 16)]
    rivals = [
        {"parallel.zero": zero, "train.recompute": on, **size}
        for zero in range(4)
        for on in (False, True)
        for size in sizes
    ]
    rivals += [{"parallel.pipeline": stages} for stages in {1, 2, count}]
    seconds = {}
    with simulated(f"{gpu}:{count}", values=False, link=link) as machine:
        # Of the layouts that differ only in micro-batch size, keep the two largest that fit.
        fitting = [changes for changes in rivals if experiment.check(changes)["fits"]]
        for changes in [{}, *fitting]:
            tokens = changes.get("train.micro_batch_tokens", 0)
            if tokens and {**changes, "train.micro_batch_tokens": 4 * tokens} in fitting:
                continue
            experiment.train(changes)
            seconds[overrides(changes)] = clocks(machine, count)["seconds"]
    record_property("seconds", seconds)
    assert seconds[()] <= 1.1 * min(seconds.values()), seconds


def test_offload_copies_both_ways_at_once(simulated, tmp_path):
    with simulated("rtx4090", values=False) as machine:
        Experiment(tmp_path, "small-llama", 512, 1, 1, {"parallel.zero": 3, "parallel.placement": "cpu"}).train()
    assert machine.reports()[0]["copies_both_ways"] > 1e-6
