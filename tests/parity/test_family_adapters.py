"""The newer families' adapters in peft's format: targets on experts, exports, merging, and starting from one."""

import pytest
import reference
import torch
from adapters import check_exports, load_adapter, logits, refusal, rewrite_weights, write_adapter
from families import FAMILIES
from model_checks import on_token_rows
from product import trainyard, trainyard_fails
from published_files import WRAPPERS, write_vision_language_model
from safetensors.torch import load_file
from settings import LORA, layout
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
slow = pytest.mark.slow
EXPERTS = ["experts.gate_up_proj", "experts.down_proj"]


def quick(cases, *names):
    return [case if case in names else pytest.param(case, marks=slow) for case in cases]


def targets(*names):
    return {"model.lora.targets": list(names)}


EXPORTS = {
    **{name: (name, {}) for name in FAMILIES},
    "experts-alone-with-dropout": ("mixtral", {**targets("experts"), "model.lora.dropout": 0.1}),
    "one-parameter": ("gpt-oss", targets("gate_up_proj", "layers.1.mlp.experts.down_proj")),
    "dense-beside-experts": ("qwen3-moe", targets("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")),
    "whole-modules": ("gemma4-moe", {"model.lora.train_modules": ["layers.1", "router", "down_proj"]}),
}


@pytest.mark.parametrize("case", quick(EXPORTS, "granite-moe"))
def test_both_exports_equal_peft_at_the_checkpoint(lab, case, tmp_path):
    name, changes = EXPORTS[case]
    notices = check_exports(lab.train(name, {**on_token_rows(lab), **LORA, **changes}), 2, tmp_path)
    assert ("lora_dropout is 0" in notices) == ("model.lora.dropout" in changes)


STARTS = {
    "granite-moe": {"target_parameters": EXPERTS},
    "gpt-oss": {"target_modules": [], "target_parameters": EXPERTS[:1]},
    "qwen3-moe": {"target_modules": ["down_proj"]},
    "qwen3.5-moe": {"target_modules": "all-linear", "target_parameters": EXPERTS},
    "gemma4": {"target_modules": "all-linear"},
    "phi3": {"target_modules": ["qkv_proj", "gate_up_proj"]},
}


def check_start(lab, name, folder, model, changes=None):
    run = lab.train_anew(name, {**on_token_rows(lab), "model.lora.adapter": folder, **(changes or {})})
    with torch.no_grad():
        expected = reference.score(model, reference.batches(run.settings)[0]).loss.item()
    assert run.metrics()[0]["loss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", quick(STARTS, "granite-moe"))
def test_training_starts_from_an_adapter_that_peft_wrote(lab, name, tmp_path):
    folder = write_adapter(lab, tmp_path, name, **STARTS[name])
    model = load_adapter(reference.load_model(lab.model(name)), folder)
    check_start(lab, name, folder, model, layout(2, zero=3) if name == "gpt-oss" else {})


def per_expert(modules, experts, rank=4):
    """Rewrites adapters on stacked down projections as transformers 4 had them, under each of `modules`."""

    def change(weights):
        split = {}
        for name, each in weights.items():
            is_a = "lora_A" in name
            parts = each.view(experts, rank, -1) if is_a else each.view(-1, rank, experts).permute(2, 0, 1)
            for module in modules:
                for expert, part in enumerate(parts):
                    key = name.replace("mlp.experts", module.replace("*", str(expert)))
                    split[key] = part.clone(memory_format=torch.contiguous_format)
        return split

    return change


@slow
def test_per_expert_adapters_are_read_only_where_they_convert_exactly(lab, tmp_path):
    options = {"target_modules": [], "target_parameters": EXPERTS[1:]}
    folder = write_adapter(lab, tmp_path / "down", "mixtral", **options)
    model = load_adapter(reference.load_model(lab.model("mixtral")), folder)
    rewrite_weights(folder, per_expert(["block_sparse_moe.experts.*.w2"], 5))
    check_start(lab, "mixtral", folder, model)

    folder = write_adapter(lab, tmp_path / "all", "mixtral", **options)
    rewrite_weights(folder, per_expert([f"block_sparse_moe.experts.*.w{n}" for n in (1, 2, 3)], 5))
    assert "is on model.layers.0.block_sparse_moe.experts.0.w1" in refusal(
        lab, {"model.lora.adapter": folder}, "mixtral"
    )


@pytest.mark.parametrize(
    ("name", "modules", "message"),
    [
        ("mixtral", ["q_proj", "gate"], "is on model.layers.0.mlp.gate, and"),
        ("gemma4-moe", "all-linear", "is on model.layers.0.router.proj, and"),
        ("qwen3-moe", ["gate_proj", "up_proj"], "rank_pattern is"),
    ],
)
def test_an_adapter_that_cannot_be_represented_is_rejected_by_name(lab, name, modules, message, tmp_path):
    folder = write_adapter(lab, tmp_path, name, target_modules=modules)
    assert message in refusal(lab, {"model.lora.adapter": folder}, name)


def test_targets_reach_the_experts_and_never_the_router(lab):
    def count(*names):
        return lab.check("granite-moe", {**LORA, **targets(*names)})["trainable_parameters"]

    layers, experts, rank, hidden, width = 2, 5, 3, 36, 29
    down, gate_up = (layers * experts * rank * (hidden + size) for size in (width, 2 * width))
    attention = layers * rank * 2 * (2 * hidden + hidden + 12)
    assert count("all-linear") == attention + gate_up + down
    assert count("experts") == count("gate_proj", "up_proj", "down_proj") == gate_up + down
    assert count("down_proj") == down
    assert "are one parameter" in refusal(lab, targets("q_proj", "up_proj"), "granite-moe")
    message = refusal(lab, targets("router"), "granite-moe")
    assert "down_proj, embed_tokens, experts, gate_proj, gate_up_proj, k_proj, lm_head, o_proj, q_proj," in message


def write_base(name, folder):
    """transformers' text class does not read tie_word_embeddings from the outer config."""
    return write_vision_language_model(name, folder, **({"tie_word_embeddings": False} if name == "qwen3.5" else {}))


@slow
@pytest.mark.parametrize("whole", [[], ["norm"]], ids=["adapters", "whole-modules"])
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_vision_language_models_adapter_loads_on_its_class_and_fails_on_the_text_class(lab, name, whole, tmp_path):
    source = write_base(name, tmp_path / "base")
    changes = {**on_token_rows(lab), **LORA, "model.source": source, "model.lora.train_modules": whole}
    run = lab.train_anew(name, changes)
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "hf")
    notices = trainyard_fails(0, "export", run.folder, "--format", "peft", "--out", out := tmp_path / "peft").stderr
    assert "AutoModelForImageTextToText" in notices
    assert all(".language_model." in key for key in load_file(out / "adapter_model.safetensors"))

    expected = logits(reference.load_model(tmp_path / "hf", AutoModelForImageTextToText))
    adapted = load_adapter(reference.load_model(source, AutoModelForImageTextToText), out)
    reference.assert_tensors_agree(logits(adapted), expected)
    with adapted.disable_adapter():
        assert reference.difference(logits(adapted)["logits"], expected["logits"]) > 0.01
    check_start(lab, name, out, adapted, {"model.source": source})

    base = reference.load_model(source, AutoModelForCausalLM)
    if name.startswith("qwen"):
        with pytest.raises(ValueError, match=r"excluded|not found|No modules were targeted"):
            load_adapter(base, out)
    else:
        reference.assert_tensors_agree(logits(load_adapter(base, out)), expected)


@slow
@pytest.mark.parametrize("name", ["qwen3.5", "gemma3"])
def test_training_starts_from_a_vision_language_adapter_unless_its_tower_was_trained(lab, name, tmp_path):
    """Qwen3.5's has the text class's names. Gemma 3's is given the prefix that transformers 4 had."""
    source = write_base(name, tmp_path / "base")
    folder = write_adapter(lab, tmp_path / "adapter", base=reference.load_model(source))
    model = load_adapter(reference.load_model(source), folder)
    if name == "gemma3":
        changes = {"model.source": source, "model.lora.adapter": folder}
        assert "vision_tower" in refusal(lab, changes, name)
        rewrite_weights(
            folder,
            lambda weights: {
                key.replace("model.language_model.", "language_model.model."): each * ("vision" not in key)
                for key, each in weights.items()
            },
        )
    check_start(lab, name, folder, model, {"model.source": source})
