"""A run's FLOP count and time breakdown. Nothing here depends on how fast it is."""

import materials
import pytest
import torch
from product import trainyard
from settings import LORA, NO_VALIDATION, RECOMPUTE, layout
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForCausalLM

LENGTH, SAMPLES = 24, 4
STEP_PHASES = ["data", "forward", "loss", "backward", "waiting", "optimizer"]


def one_step(lab, changes):
    rows = materials.write_rows(lab.folder / "equal.jsonl", [{"input_ids": list(range(3, 3 + LENGTH))}] * SAMPLES)
    steps = {
        "data.train": rows,
        "train.batch_size": SAMPLES,
        "train.epochs": 1,
        "schedule.warmup_steps": 0,
        **NO_VALIDATION,
    }
    return lab.train("llama-tied", {**steps, **changes}).events("time")[-1]["operations"]


def test_flops_equal_pytorchs_count(lab):
    model = AutoModelForCausalLM.from_pretrained(lab.model("llama-tied"), attn_implementation="eager")
    with FlopCounterMode(display=False) as counter:
        hidden = model.model(torch.zeros(SAMPLES, LENGTH, dtype=torch.long)).last_hidden_state
        model.lm_head(hidden[:, :-1]).sum().backward()
    counts = counter.get_flop_counts()
    rotary = sum(sum(by_operator.values()) for name, by_operator in counts.items() if name.endswith("rotary_emb"))
    # Eager attention also computes the scores that its mask then discards.
    attention = counts["Global"][torch.ops.aten.bmm] - rotary
    assert one_step(lab, {}) == counts["Global"][torch.ops.aten.mm] + attention * (LENGTH + 1) / (2 * LENGTH)


def test_recomputing_some_layers_costs_part_of_recomputing_all(lab):
    plain = one_step(lab, {})
    assert plain < one_step(lab, {"train.recompute_layers": 1}) < one_step(lab, RECOMPUTE)
    assert one_step(lab, LORA) < plain


def test_the_phases_cover_the_steps_and_reach_the_status(lab):
    run = lab.train("gpt2", layout(2, zero=2))
    (time,) = run.events("time")
    seconds = time["seconds"]
    assert list(seconds) == [*STEP_PHASES, "validation", "saving"]
    assert all(value > 0 for value in seconds.values())

    in_steps = sum(seconds[phase] for phase in STEP_PHASES)
    assert in_steps >= sum(row["seconds"] for row in run.metrics())
    assert sum(seconds.values()) <= time["time"] - run.events("started")[0]["time"] + 0.01
    assert time["matrix_share"] == pytest.approx(time["operations"] / in_steps / time["matrix_rate"])
    assert run.status()["time"]["seconds"] == seconds
    assert "FLOP/s" in trainyard("status", run.folder)
