"""LoRA on any module, rsLoRA, modules_to_save and initial adapters, all compared with peft."""

import json
import shutil

import pytest
import reference
import torch
from adapters import logits, refusal, rewrite_weights, write_adapter
from model_checks import TWO_STEPS, check_gradients
from peft import PeftModel
from product import assert_same_run, trainyard
from settings import BF16, LORA, RECOMPUTE, layout, pipeline, placed

# peft warns about each of the tied weights and embeddings that these tests cover.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

ENDS = {**LORA, "model.lora.targets": ["embed_tokens", "q_proj", "lm_head"], "model.lora.rslora": True}
WHOLE_ENDS = {**LORA, "model.lora.train_modules": ["embed_tokens", "lm_head", "norm", "layers.1.mlp"]}
CASES = {
    "ends": ("llama-tied", ENDS),
    "ends-sharded": ("llama-tied", {**ENDS, **layout(2, zero=3), **placed("cpu"), **RECOMPUTE}),
    "head-alone": ("llama-biased", {**LORA, "model.lora.targets": ["lm_head"], **pipeline(2)}),
    "gpt2-tables": ("gpt2", {**LORA, "model.lora.targets": ["wte", "wpe", "h.1.attn.c_attn", "lm_head"]}),
    "whole-ends": ("llama-tied", WHOLE_ENDS),
    "whole-ends-sharded": ("llama-tied", {**WHOLE_ENDS, **layout(2, zero=3)}),
    "whole-embedding": ("gpt2", {**LORA, "model.lora.train_modules": ["wte", "ln_2"], **pipeline(2)}),
}


@pytest.mark.parametrize("case", CASES)
def test_gradients_equal_pefts(lab, case):
    name, changes = CASES[case]
    check_gradients(lab.train(name, {**TWO_STEPS, **changes}))


def test_bf16_gradients_are_near_pefts(lab):
    changes = {**TWO_STEPS, **ENDS, **BF16, "model.lora.train_modules": ["norm"]}
    check_gradients(lab.train("llama-tied", changes), tolerance=0.05)


ADAPTERS = {
    "rslora-bf16-bin": {"r": 16, "lora_alpha": 16, "use_rslora": True, "target_modules": "all-linear"},
    "ends": {"target_modules": ["embed_tokens", "k_proj"], "modules_to_save": ["lm_head", "score"]},
    "pattern": {"target_modules": r".*\.(1\.mlp\.up_proj|o_proj)", "exclude_modules": ["0.self_attn.o_proj"]},
}


@pytest.mark.parametrize("case", ADAPTERS)
def test_training_continues_from_an_adapter_as_in_peft(lab, case, tmp_path):
    folder = write_adapter(lab, tmp_path / "adapter", **ADAPTERS[case])
    if case == "rslora-bf16-bin":
        rewrite_weights(folder, lambda weights: {name: each.bfloat16() for name, each in weights.items()}, as_bin=True)
    changes = {"model.lora.adapter": folder, "train.max_steps": 3, **(layout(2, zero=3) if case == "ends" else {})}
    reference.assert_run_agrees(lab.train("llama-tied", changes))


def test_a_run_resumes_exactly_without_its_adapter(lab, tmp_path):
    options = {"target_modules": ["q_proj", "lm_head"], "modules_to_save": ["embed_tokens"], "use_rslora": True}
    folder = write_adapter(lab, tmp_path / "adapter", **options)
    changes = {"model.lora.adapter": folder, "model.lora.dropout": 0.2, "model.lora.train_modules": ["norm"]}
    run = lab.train_anew("llama-tied", {**changes, "train.max_steps": 3})
    assert {"model.norm.weight", "model.embed_tokens.weight", "lm_head.lora_B.weight"} < run.tensors(3).keys()

    shutil.rmtree(folder)
    branch = type(run)(tmp_path / "branch", run.settings)
    trainyard("resume", run.folder, "--from", "step:1", "--into", branch.folder)
    assert_same_run(branch, run)


@pytest.fixture(scope="module")
def adapter(lab, tmp_path_factory):
    return write_adapter(lab, tmp_path_factory.mktemp("adapter"), target_modules=["v_proj", "embed_tokens"])


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("rank_pattern", {"v_proj": 4}),
        ("alpha_pattern", {"v_proj": 2}),
        ("bias", "all"),
        ("lora_bias", True),
        ("init_lora_weights", "pissa_niter_4"),
        ("layer_replication", [[0, 2], [1, 2]]),
        ("trainable_token_indices", [3]),
        ("ensure_weight_tying", True),
        ("peft_type", "IA3"),
        ("task_type", "SEQ_CLS"),
        ("an_option_of_the_future", 2),
    ],
)
def test_an_option_that_is_not_honoured_is_rejected_by_name(lab, adapter, option, value, tmp_path):
    file = shutil.copytree(adapter, tmp_path / "adapter") / "adapter_config.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), option: value}))
    assert f"adapter_config.json: {option} is" in refusal(lab, {"model.lora.adapter": file.parent})


def changing(part, change):
    return lambda weights: {name: change(each) if part in name else each for name, each in weights.items()}


DAMAGE = {
    "has no LoRA weights": lambda weights: {},
    "lacks the tensor": lambda weights: {name: each for name, each in weights.items() if "lora_B" not in name},
    "has the shape [0]": changing("lora_A", lambda each: torch.empty(0)),
    "does not belong": lambda weights: {**weights, "base_model.model.score.weight": torch.ones(2, 56)},
    "differs from the base model's": changing("base_layer", lambda each: each.index_fill(0, torch.tensor(330), 0.5)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_an_adapter_that_does_not_fit_is_rejected(lab, adapter, message, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "adapter")
    rewrite_weights(folder, DAMAGE[message])
    assert message in refusal(lab, {"model.lora.adapter": folder})


def test_settings_may_repeat_the_adapters_but_not_contradict_them(lab, adapter, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "adapter")
    # The adapter's copy of the embedding then equals the base model's only up to rounding.
    rewrite_weights(folder, changing("", torch.Tensor.half))
    start = {"model.lora.adapter": folder}
    same = {"model.lora.rank": 4, "model.lora.targets": ["self_attn.v_proj", "embed_tokens"]}
    assert lab.check("llama-tied", {**start, **same})["trainable_parameters"] == 4 * (2 * (56 + 28) + 331 + 56)
    for key, value in {"rank": 5, "alpha": 1, "rslora": True, "dora": True, "targets": ["v_proj"]}.items():
        assert f"[model.lora.{key}] The adapter" in refusal(lab, {**start, f"model.lora.{key}": value})
    assert "is an adapter" in refusal(lab, {"model.source": adapter})
    assert "no LoRA weights for any module of this model" in refusal(lab, start, "gpt2")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_modules": ["head"]}, "no module 'head'"),
        ({"train_modules": ["k_proj"]}, "fused into one matmul"),
        ({"train_modules": ["lm_head"], "targets": ["q_proj", "lm_head"]}, "List it in only one of the two"),
        ({"train_modules": ["layers"]}, "No module is left to adapt"),
    ],
)
def test_modules_that_cannot_be_trained_so_are_rejected(lab, changes, message):
    assert message in refusal(lab, {f"model.lora.{key}": value for key, value in changes.items()})


@pytest.mark.parametrize("case", ["ends-sharded", "gpt2-tables", "whole-ends-sharded", "whole-embedding"])
def test_both_exports_equal_peft_at_the_checkpoint(lab, case, tmp_path):
    name, changes = CASES[case]
    run = lab.train(name, {**TWO_STEPS, **changes})
    expected = logits(reference.model_for(run.settings, run.tensors(2)))
    for kind in ("hf", "peft"):
        trainyard("export", run.folder, "--format", kind, "--out", tmp_path / kind)

    merged = reference.load_model(tmp_path / "hf")
    assert not merged.config.tie_word_embeddings
    reference.assert_tensors_agree(logits(merged), expected)
    adapted = PeftModel.from_pretrained(reference.load_model(lab.model(name)), tmp_path / "peft")
    reference.assert_tensors_agree(logits(adapted), expected)


def test_a_presets_adapter_brings_the_base_as_it_was(lab, tmp_path):
    changes = {**TWO_STEPS, **LORA, "model.lora.train_modules": ["lm_head", "norm"]}
    run = lab.train("preset:tiny-qwen3", changes)
    for kind in ("hf", "peft"):
        trainyard("export", run.folder, "--format", kind, "--out", tmp_path / kind)

    base = reference.load_model(tmp_path / "peft" / "base")
    assert base.config.tie_word_embeddings
    assert torch.equal(base.model.norm.weight, torch.ones(64))
    adapted = PeftModel.from_pretrained(base, tmp_path / "peft")
    reference.assert_tensors_agree(logits(adapted), logits(reference.load_model(tmp_path / "hf")))
