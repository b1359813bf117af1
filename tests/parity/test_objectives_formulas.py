"""What TRL cannot check, against the formulas over transformers' logits, one sequence at a time.

Trainyard computes a prefix that sequences share only once, so the families here have the parts that this could break.
"""

import copy
from collections import Counter
from pathlib import Path

import families
import materials
import objectives
import pytest
import reference
import torch
from families import slow_except
from objective_checks import Expected, assert_steps_agree, gradients_of, load_weights_before
from product import json_lines
from quantized import whole_blocks_config, with_rounded_base
from scipy.stats import chisquare
from settings import LORA, NO_VALIDATION, RECOMPUTE, pipeline
from torch.nn.functional import logsigmoid
from transformers.models.qwen3_moe.modeling_qwen3_moe import load_balancing_loss_func

TWO_STEPS = {**NO_VALIDATION, "train.max_steps": 2, "train.micro_batch_size": objectives.BATCH_SIZE}
BETA, SMOOTHING = 0.3, 0.2


def encode(tokenizer, prompt, reply):
    """Returns the ids, and the number that belong to the prompt."""
    start = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
    return torch.tensor(tokenizer.apply_chat_template(prompt + reply)["input_ids"]), len(start)


def reply_logits(model, ids, start):
    return model(input_ids=ids[None], use_cache=False).logits[0, start - 1 : -1]


def log_prob(model, ids, start):
    return reply_logits(model, ids, start).log_softmax(1).gather(1, ids[start:, None]).double().sum()


def expected_steps(run, measure):
    """`measure(model, tokenizer, rows)` returns what to minimize, and the metrics."""
    model, tokenizer = reference.model_for(run.settings), materials.tokenizer_of(run.settings["model.source"])
    rows = json_lines(Path(run.settings["data.train"]).read_text())
    steps = []
    for step, batch in enumerate(reference.split_every(rows, objectives.BATCH_SIZE)[:2], start=1):
        load_weights_before(model, run, step)
        model.zero_grad()
        total, metrics = measure(model, tokenizer, batch)
        total.backward()
        steps.append(Expected({name: value.item() for name, value in metrics.items()}, gradients_of(model)))
    return steps


def balance_loss(model, sequences):
    """Each sequence's loss counts as often as it has supervised tokens."""
    config, total = model.config, 0
    for ids, start in sequences:
        layers = model(input_ids=ids[None], output_router_logits=True).router_logits
        losses = [load_balancing_loss_func((each,), config.num_experts, config.num_experts_per_tok) for each in layers]
        total += (len(ids) - start) * sum(losses) / len(layers)
    return total / sum(len(ids) - start for ids, start in sequences)


def check_smoothed_dpo(run):
    frozen = reference.load_model(run.settings["model.source"]).requires_grad_(False)

    def measure(model, tokenizer, rows):
        sequences = [encode(tokenizer, row["prompt"], row[side]) for row in rows for side in ("chosen", "rejected")]
        rewards = BETA * torch.stack([log_prob(model, *each) - log_prob(frozen, *each) for each in sequences])
        margins = rewards[::2] - rewards[1::2]
        loss = -((1 - SMOOTHING) * logsigmoid(margins) + SMOOTHING * logsigmoid(-margins)).mean()
        metrics = {"loss": loss, "reward_margin": margins.mean(), "reward_chosen": rewards[::2].mean()}
        if "model.balance_loss" not in run.settings:
            return loss, metrics
        balance = balance_loss(model, sequences)
        return loss + run.settings["model.balance_loss"] * balance, {**metrics, "balance_loss": balance}

    assert_steps_agree(run, expected_steps(run, measure))


def train_smoothed_dpo(lab, model, changes):
    smoothed = {"objective.beta": BETA, "objective.label_smoothing": SMOOTHING}
    return lab.train(model, {**objectives.settings_for(lab, "dpo"), **TWO_STEPS, **smoothed, **changes})


DORA = {**LORA, "model.lora.dora": True}
SHARING = {
    "delta-rule": ("qwen3.5", {}),
    "delta-rule-recompute": ("qwen3.5", {**LORA, **RECOMPUTE}),
    "carried-values": ("gemma4", {}),
    "carried-values-pipeline": ("gemma4", {**pipeline(2), **RECOMPUTE}),
    "balance-loss": ("qwen3-moe", {"model.balance_loss": 0.5}),
    "balance-loss-recompute": ("qwen3-moe", {"model.balance_loss": 0.5, **RECOMPUTE}),
    "softcap": ("gemma2", {}),
    "sinks": ("gpt-oss", LORA),
    "learned-positions": ("gpt2", {}),
    "dora": ("llama-biased", {**DORA, **RECOMPUTE}),
    "adapted-head": ("llama-biased", {**LORA, "model.lora.targets": ["v_proj", "lm_head"]}),
}


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("case", slow_except(["balance-loss"], SHARING))
def test_shared_prefixes_give_the_gradient_of_separate_sequences(lab, case):
    name, changes = SHARING[case]
    check_smoothed_dpo(train_smoothed_dpo(lab, objectives.model(lab, name), changes))


@pytest.mark.slow
def test_with_longrope_each_reply_of_a_pair_has_its_own_frequencies(lab):
    tokenizer = materials.tokenizer_of(lab.folder / objectives.model(lab))
    pairs = [
        sorted(len(encode(tokenizer, row["prompt"], row[side])[0]) for side in ("chosen", "rejected"))
        for row in objectives.rows_for("dpo")[3:6]
    ]
    limit = next(short for short, long in pairs if short < long)
    config = families.config_of("phi3", original_max_position_embeddings=limit)
    check_smoothed_dpo(train_smoothed_dpo(lab, objectives.model(lab, "phi3-short", config), {}))


@pytest.mark.slow
def test_the_reference_of_qlora_is_the_quantized_model(lab, tmp_path):
    model = objectives.model(lab, "whole-blocks", whole_blocks_config())
    check_smoothed_dpo(with_rounded_base(train_smoothed_dpo(lab, model, {**LORA, "model.quantize": "nf4"}), tmp_path))


def with_vocabulary(lab, name, size):
    config = copy.deepcopy(materials.CONFIGS.get(name) or families.config_of(name))
    config.vocab_size = size
    return objectives.model(lab, f"{name}-{size}", config)


DISTILLATIONS = [
    # The student and its vocabulary, the teacher and its vocabulary, and beta
    ("gemma2", 340, "granite", 320, 0.3),
    ("granite", 320, "gemma2", 340, 1),
    ("gpt2", 340, "qwen3.5", 320, 0),
]


@pytest.mark.parametrize(
    ("student", "student_size", "teacher", "teacher_size", "beta"), slow_except(DISTILLATIONS[:1], DISTILLATIONS)
)
def test_distillation_has_a_temperature_and_ignores_padding(lab, student, student_size, teacher, teacher_size, beta):
    temperature, columns = 1.7, min(student_size, teacher_size)
    folder = lab.folder / with_vocabulary(lab, teacher, teacher_size)
    changes = {"objective.teacher": folder, "objective.beta": beta, "objective.temperature": temperature}
    settings = {**objectives.settings_for(lab, "distill"), **TWO_STEPS, **changes}
    run = lab.train(with_vocabulary(lab, student, student_size), settings)
    frozen = reference.load_model(folder).requires_grad_(False)

    def kl(a, b):
        return (a * (a / b).log()).sum(1).mean()

    def measure(model, tokenizer, rows):
        sequences = [encode(tokenizer, row["messages"][:-1], row["messages"][-1:]) for row in rows]
        p, q = (
            torch.cat([reply_logits(each, *one) for one in sequences])[:, :columns].double().div(temperature).softmax(1)
            for each in (frozen, model)
        )
        mixture = beta * p + (1 - beta) * q
        loss = {0: kl(p, q), 1: kl(q, p)}.get(beta, beta * kl(p, mixture) + (1 - beta) * kl(q, mixture))
        correct = q.argmax(1) == torch.cat([ids[start:] for ids, start in sequences])
        return loss, {"loss": loss, "teacher_kl": kl(p, q), "accuracy": correct.double().mean()}

    assert_steps_agree(run, expected_steps(run, measure))


def test_grpo_samples_from_the_current_weights_at_its_temperature(lab):
    draws, temperature = 1024, 0.5
    changes = {"objective.group_size": draws, "objective.max_new_tokens": 1, "objective.temperature": temperature}
    changes |= {**NO_VALIDATION, "train.batch_size": 1, "train.max_steps": 2, "optimizer.lr": 0.02}
    run = lab.train(objectives.model(lab), {**objectives.settings_for(lab, "grpo"), **changes})
    tokenizer = materials.tokenizer_of(run.settings["model.source"])
    ids = tokenizer.apply_chat_template(objectives.rows_for("grpo")[1]["prompt"], add_generation_prompt=True)
    drawn = Counter(token for (token,) in objectives.sampled_ids(run)[2])
    counts = torch.tensor([drawn[token] for token in range(len(tokenizer))]).double()

    def p_value(model, temperature):
        with torch.no_grad():
            logits = model(input_ids=torch.tensor([ids["input_ids"]])).logits[0, -1, : len(tokenizer)]
        expected = draws * (logits.double() / temperature).softmax(0)
        # Rare tokens are pooled, as the test requires.
        common = expected >= 5
        return chisquare(*([*each[common], each[~common].sum()] for each in (counts, expected))).pvalue

    current = reference.model_for(run.settings, run.tensors(1))
    assert p_value(current, temperature) > 1e-3
    assert p_value(current, 0.7) < 1e-6
    assert p_value(reference.model_for(run.settings), temperature) < 1e-6
