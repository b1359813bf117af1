"""DoRA, compared with peft. tests/engine/dora_test.cpp covers its dropout."""

import pytest
import reference
import torch
from adapters import change_weights, check_exports, refusal, write_adapter
from evaluations import chat_of, evaluate, labelling, tickets, write_csv
from materials import tokenizer_of
from model_checks import TWO_STEPS, chat_prompt_ids, check_generation, check_gradients
from predictions import greedy_replies
from product import Run, assert_same_run, trainyard, trainyard_fails
from settings import BF16, DROPOUT, LORA, RECOMPUTE, layout, pipeline, placed

DORA = {**LORA, "model.lora.dora": True}
SOME = {**DORA, "model.lora.targets": ["q_proj", "v_proj", "up_proj", "o_proj"], "model.lora.rslora": True}
slow = pytest.mark.slow


def test_gradients_exports_and_generation_equal_pefts(lab, tmp_path):
    run = lab.train("llama-biased", {**TWO_STEPS, **SOME})
    check_gradients(run)
    check_exports(run, 2, tmp_path)
    tokenizer, model = tokenizer_of(lab.model("llama-biased")), reference.model_for(run.settings, run.tensors(2))
    check_generation(run.folder, [], chat_prompt_ids(tokenizer), model, tokenizer, tmp_path)


@slow
@pytest.mark.parametrize("name", ["gpt2", "phi3", "qwen3.5", "gemma4"])
def test_other_families_start_unchanged_and_equal_peft(lab, name, tmp_path):
    run = lab.train(name, {**TWO_STEPS, **DORA})
    with torch.no_grad():
        start = reference.score(reference.load_model(lab.model(name)), reference.batches(run.settings)[0])
    assert run.metrics()[0]["loss"] == pytest.approx(start.loss.item(), abs=1e-5)
    check_gradients(run)
    check_exports(run, 2, tmp_path)


@slow
@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({**layout(3, zero=3), **placed("cpu"), **RECOMPUTE}, reference.TOLERANCE),
        ({**pipeline(2), **RECOMPUTE}, reference.TOLERANCE),
        (BF16, 0.05),
    ],
    ids=["sharded", "pipeline", "bf16"],
)
def test_every_layout_starts_alike_and_has_pefts_gradients(lab, changes, tolerance):
    run = lab.train("llama-biased", {**TWO_STEPS, **SOME, **changes})
    check_gradients(run, tolerance)
    plain = lab.train("llama-biased", {**TWO_STEPS, **SOME})
    assert run.metrics()[0]["loss"] == pytest.approx(plain.metrics()[0]["loss"], abs=tolerance)


@slow
def test_a_run_with_dropout_resumes_exactly(lab, tmp_path):
    run = lab.train("gpt2", {**DROPOUT, **DORA, **RECOMPUTE, "train.max_steps": 4})
    branch = Run(tmp_path / "branch", run.settings)
    trainyard("resume", run.folder, "--from", "step:2", "--into", branch.folder)
    assert_same_run(branch, run)


@slow
def test_training_continues_from_pefts_dora_adapter(lab, tmp_path):
    folder = write_adapter(lab, tmp_path / "adapter", use_dora=True, target_modules=["k_proj", "down_proj"])
    reference.assert_run_agrees(lab.train("llama-tied", {"model.lora.adapter": folder, "train.max_steps": 3}))


@slow
def test_the_baseline_of_eval_is_the_base_model(lab, tmp_path):
    run, source = lab.train("llama-tied", {**labelling(lab), **DORA}), lab.model("llama-tied")
    file = write_csv(tmp_path / "test.csv", rows := tickets(6, seed=3))
    summary, results = evaluate(run.folder, file, "--scorer", "exact", "--against", "base", "--out", tmp_path)
    tuned = reference.model_for(run.settings, run.tensors(run.checkpoint_steps()[-1]))
    batch = [reference.chat_sample(tokenizer_of(source), chat_of(row)) for row in rows]
    for model, part in (tuned, lambda own: own), (reference.load_model(source), lambda own: own["baseline"]):
        replies = greedy_replies(source, [chat_of(row)[:-1] for row in rows], 12, model)
        assert [part(row)["prediction"] for row in results] == replies
        loss = reference.score(model, batch).loss.item()
        assert part(summary["scores"]["loss"])["value"] == pytest.approx(loss, rel=1e-4)


def test_what_dora_cannot_adapt_is_rejected_with_a_way_out(lab):
    assert "DoRA cannot adapt lm_head" in refusal(lab, {**DORA, "model.lora.targets": ["q_proj", "lm_head"]})
    message = " ".join(refusal(lab, DORA, "qwen3-moe").split())
    rest = ["k_proj", "mlp.down_proj", "mlp.gate_proj", "mlp.up_proj", "o_proj", "q_proj", "v_proj"]
    assert "DoRA cannot adapt the experts" in message and f"[{', '.join(rest)}]" in message
    assert lab.check("qwen3-moe", {**DORA, "model.lora.targets": rest})["trainable_parameters"] > 0


@slow
def test_a_head_with_untrained_rows_is_trained_in_full(lab, tmp_path):
    source = change_weights(lab.model("llama-biased"), tmp_path / "base", lambda w: w["lm_head.weight"][:3].zero_())
    recipe, run = lab.prepare("llama-biased", {**DORA, "model.source": source, "train.max_steps": 3})
    assert "model.lora.train_modules also gets lm_head" in trainyard_fails(0, "check", recipe).stderr
    trainyard("train", recipe)
    assert run.tensors(3)["lm_head.weight"].view(331, -1)[2].abs().max() > 0
    assert "No step is left" in trainyard_fails(0, "train", recipe, "--resume-if-present").stderr
