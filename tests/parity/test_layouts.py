"""Every parallel layout gives the same gradients as a single fp32 process, which matches PyTorch.

With Adam's first beta at 0, a checkpoint's `exp_avg` is that step's clipped gradient, and its row has the norm before
clipping.
"""

import itertools
from typing import NamedTuple

import layout_checks
import pytest
import reference
import torch
from layout_checks import (
    SMALL_CHUNKS,
    TOLERANCE,
    answers,
    assert_equals_plain,
    assert_gradients_agree,
    train_plain,
)
from product import Run, overrides, trainyard, trainyard_fails
from settings import DROPOUT, LORA, MODELS, PLACEMENTS, RECOMPUTE, layout, pipeline, placed

base = layout_checks.base

METHODS = {"full": {}, "lora": LORA}


class Layout(NamedTuple):
    ranks: int
    zero: int
    placement: str
    accumulates: bool
    recomputes: bool
    pipelined: bool  # One stage on each rank.
    method: str
    model: str

    def is_allowed(self):
        return not self.pipelined or (self.ranks > 1 and self.zero < 2)

    def __str__(self):
        options = [name for name in ("accumulates", "recomputes", "pipelined") if getattr(self, name)]
        return "-".join([f"ranks{self.ranks}", f"zero{self.zero}", self.placement, *options, self.method, self.model])


YES, NO = True, False
CHOICES = [(1, 2, 3), (0, 1, 2, 3), PLACEMENTS, (NO, YES), (NO, YES), (NO, YES), METHODS, MODELS]
TABLE = [
    Layout(2, 0, "device", YES, NO, YES, "lora", "llama-biased"),
    Layout(2, 0, "cpu", YES, NO, YES, "full", "gpt2"),
    Layout(1, 0, "auto", NO, NO, NO, "full", "llama-tied"),
    Layout(3, 0, "const", NO, YES, YES, "full", "llama-biased"),
    Layout(1, 1, "device", NO, NO, NO, "full", "gpt2"),
    Layout(3, 1, "cpu", YES, YES, NO, "full", "llama-biased"),
    Layout(2, 1, "auto", YES, YES, YES, "lora", "llama-tied"),
    Layout(1, 1, "const", NO, NO, NO, "lora", "llama-biased"),
    Layout(1, 2, "device", NO, YES, NO, "full", "gpt2"),
    Layout(2, 2, "cpu", YES, NO, NO, "full", "llama-biased"),
    Layout(3, 2, "auto", NO, NO, NO, "full", "gpt2"),
    Layout(3, 2, "const", NO, YES, NO, "lora", "llama-tied"),
    Layout(3, 3, "device", NO, NO, NO, "full", "llama-tied"),
    Layout(2, 3, "cpu", NO, YES, NO, "lora", "llama-tied"),
    Layout(1, 3, "cpu", YES, YES, NO, "full", "gpt2"),
    Layout(2, 3, "auto", YES, NO, NO, "full", "llama-biased"),
    Layout(2, 3, "const", NO, YES, NO, "lora", "gpt2"),
    Layout(1, 3, "const", YES, NO, NO, "full", "llama-tied"),
]

# These models have four blocks: the embedding, two layers and the head.
TWO_BY_TWO = {**pipeline(2, replicas=2, zero=1), **SMALL_CHUNKS}
THREE_WAY_ZERO_3 = layout(3, zero=3, micro_batch_size=1)
OTHERS = {
    "two-stages-of-two-ranks": ("llama-tied", "full", TWO_BY_TWO),
    "zero-0-replicas": ("llama-tied", "full", layout(2, zero=0, micro_batch_size=2)),
    "zero-3-with-searched-chunks": ("llama-tied", "full", THREE_WAY_ZERO_3),
    "tied-across-a-middle-stage": ("llama-tied", "full", {**pipeline(3), "parallel.stage_blocks": [1, 2, 1]}),
    "a-stage-with-nothing-to-train": ("gpt2", "lora", {**pipeline(2), "parallel.stage_blocks": [1, 3]}),
    "frozen-first-and-last-stages": ("llama-tied", "lora", {**pipeline(3), "parallel.stage_blocks": [1, 2, 1]}),
}


def train_row(lab, base, row):
    changes = {
        **base,
        **METHODS[row.method],
        **layout(row.ranks, row.zero, micro_batch_size=1 if row.accumulates else 5),
        **placed(row.placement),
        **SMALL_CHUNKS,
        "train.recompute": row.recomputes,
        "parallel.pipeline": row.ranks if row.pipelined else 1,
    }
    has_budget = row.placement in ("auto", "const")
    return lab.train(row.model, lab.with_min_budget(row.model, changes) if has_budget else changes)


def test_the_table_covers_every_allowed_pair():
    def pairs(rows):
        return {pair for row in rows for pair in itertools.combinations(row._asdict().items(), 2)}

    allowed = filter(Layout.is_allowed, itertools.starmap(Layout, itertools.product(*CHOICES)))
    assert pairs(TABLE) == pairs(allowed)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
def test_a_single_process_equals_pytorch(lab, base, name, method):
    plain = train_plain(lab, base, name, METHODS[method])
    steps = reference.assert_run_agrees(plain)
    for step, batch in enumerate(reference.batches(plain.settings), start=1):
        # The first update has learning rate 0, so the first checkpoint also holds the initial weights.
        model = reference.model_for(plain.settings, plain.tensors(max(step - 1, 1)))
        gradients = reference.gradients(model, batch)
        torch.nn.utils.clip_grad_norm_(model.parameters(), base["train.clip_norm"])
        assert_gradients_agree(plain.tensors(step, "exp_avg"), gradients, TOLERANCE)

    assert [step.score.samples for step in steps] == [5, 5, 1, 5]
    assert any(step.grad_norm > 1.5 * base["train.clip_norm"] for step in steps), "clipping never acted"
    assert len({answer for _, _, answer in answers(plain) if answer}) > 1, "equal answers would show nothing"


@pytest.mark.parametrize("row", TABLE, ids=str)
def test_a_layout_equals_a_single_process(lab, base, row):
    assert_equals_plain(train_row(lab, base, row), train_plain(lab, base, row.model, METHODS[row.method]))


@pytest.mark.parametrize("row", TABLE, ids=str)
def test_a_layout_is_the_one_asked_for(lab, base, row):
    ranks = train_row(lab, base, row).memory()
    assert len(ranks) == row.ranks
    assert any(rank["peak_host_bytes"] > 0 for rank in ranks) == (row.placement != "device")
    # GPT-2's embeddings are most of its weights, so a budget that fits them and one layer fits every weight.
    if row.zero == 3 and row.placement != "device" and (row.placement, row.model) != ("const", "gpt2"):
        assert all(rank["evictions"] > 0 for rank in ranks)


@pytest.mark.parametrize("case", OTHERS)
def test_further_layouts_equal_a_single_process(lab, base, case):
    name, method, changes = OTHERS[case]
    run = lab.train(name, {**base, **METHODS[method], **changes})
    assert_equals_plain(run, train_plain(lab, base, name, METHODS[method]))


def test_shards_updated_partly_on_the_device_and_partly_on_the_host_equal_a_single_process(lab, base):
    changes = {**base, **layout(2, zero=2, micro_batch_size=2), **placed("const"), **SMALL_CHUNKS}
    shard_bytes = 16 * lab.check("llama-tied", changes)["parameters"] // 2
    run = lab.train("llama-tied", lab.with_min_budget("llama-tied", changes, extra_bytes=shard_bytes // 3))

    assert all(0.2 < rank["peak_host_bytes"] / shard_bytes < 0.8 for rank in run.memory())
    assert_equals_plain(run, train_plain(lab, base, "llama-tied", {}))


@pytest.mark.parametrize(
    "changes",
    [layout(1, zero=0), layout(2, zero=3, micro_batch_size=1), pipeline(2)],
    ids=["one-rank", "zero-3", "pipeline"],
)
def test_recomputed_dropout_draws_the_masks_of_a_single_process(lab, base, changes):
    run = lab.train("gpt2", {**base, **DROPOUT, **RECOMPUTE, **changes})
    assert_equals_plain(run, train_plain(lab, base, "gpt2", DROPOUT))


@pytest.mark.parametrize(
    ("before", "after"),
    [(THREE_WAY_ZERO_3, pipeline(2)), (TWO_BY_TWO, {**layout(2, zero=3), **placed("cpu"), "parallel.pipeline": 1})],
    ids=["zero-3-to-pipeline", "pipeline-to-zero-3"],
)
def test_a_checkpoint_with_tied_weights_resumes_in_another_layout(lab, base, before, after, tmp_path):
    source = lab.train("llama-tied", {**base, **before})
    branch = Run(tmp_path / "branch", {**source.settings, **after})
    trainyard("resume", source.folder, "--from", "step:2", "--into", branch.folder, *overrides(after))

    assert len(branch.memory()) == after["parallel.ranks"]
    assert_equals_plain(branch, train_plain(lab, base, "llama-tied", {}), first_step=3)


REFUSALS = {
    "pipeline-with-zero-2": (pipeline(2, replicas=2, zero=2), "parallel.zero"),
    "pipeline-with-zero-3": (pipeline(2, zero=3), "parallel.zero"),
    "stages-that-do-not-divide-the-ranks": ({**pipeline(2), "parallel.ranks": 3}, "parallel.pipeline"),
    "more-stages-than-ranks": ({**pipeline(2), "parallel.ranks": 1}, "parallel.pipeline"),
    "more-stages-than-blocks": (pipeline(5), "parallel.pipeline"),
    "too-few-blocks": ({**pipeline(2), "parallel.stage_blocks": [1, 2]}, "parallel.stage_blocks"),
    "too-many-blocks": ({**pipeline(2), "parallel.stage_blocks": [3, 2]}, "parallel.stage_blocks"),
    "blocks-for-other-stages": ({**pipeline(2), "parallel.stage_blocks": [1, 2, 1]}, "parallel.stage_blocks"),
    "an-empty-stage": ({**pipeline(2), "parallel.stage_blocks": [0, 4]}, "parallel.stage_blocks"),
}


@pytest.mark.parametrize("command", ["check", "train"])
@pytest.mark.parametrize("case", REFUSALS)
def test_a_layout_that_cannot_be_honoured_is_rejected(lab, case, command):
    changes, key = REFUSALS[case]
    recipe, run = lab.prepare("llama-tied", changes)
    assert key in trainyard_fails(2, command, recipe).stderr
    assert not run.folder.exists()


@pytest.mark.parametrize("placement", ["auto", "const"])
def test_a_budget_below_the_minimum_is_rejected(lab, placement):
    changes = lab.with_min_budget("llama-tied", {**layout(2, zero=3), **placed(placement)}, extra_bytes=-1)
    assert "parallel.device_budget" in trainyard_fails(2, "check", lab.prepare("llama-tied", changes)[0]).stderr
