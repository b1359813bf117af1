"""Continuing from an adapter keeps its template, tokens and base model, and untrained tokens get trained."""

import json
import shutil

import gguf
import materials
import pytest
import reference
import torch
from adapters import (
    CHAT,
    GROWN,
    change_weights,
    files_of,
    logits,
    refusal,
    resized_base,
    rewrite_weights,
    write_adapter,
    write_resized_adapter,
)
from hub_server import NAME
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel
from product import Run, assert_same_run, trainyard, trainyard_fails, write_recipe
from safetensors.torch import load_file
from settings import LORA, layout
from transformers import AutoTokenizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture(scope="module")
def bases(lab, tmp_path_factory):
    """The same model in another folder and dtype, and a model that differs by one bf16 step in one matrix."""
    folder = tmp_path_factory.mktemp("bases")

    def narrow(weights):
        weights.update({name: each.bfloat16() for name, each in weights.items()})

    def tune(weights):
        weights["model.layers.1.mlp.up_proj.weight"].view(torch.int16).add_(2)

    same = change_weights(lab.model("llama-tied"), folder / "same", narrow)
    return same, change_weights(same, folder / "llama-tied", tune)


@pytest.fixture(scope="module")
def exported(lab, tmp_path_factory):
    run = lab.train("llama-tied", {**LORA, "model.template": "llama2", "train.max_steps": 3})
    trainyard("export", run.folder, "--format", "peft", "--out", folder := tmp_path_factory.mktemp("exported"))
    return folder


def test_the_adapters_template_is_used_unless_the_recipe_names_one(lab, exported, tmp_path):
    rows = materials.write_rows(tmp_path / "rows.jsonl", [{"messages": CHAT}])

    def tokens(changes):
        data = {"data.train": rows, "data.validation": rows, "train.batch_size": 1, "schedule.warmup_steps": 0}
        return lab.check("llama-tied", {"model.lora.adapter": exported, **data, **changes})["tokens"]

    adapters, models = (
        len(AutoTokenizer.from_pretrained(folder).apply_chat_template(CHAT)["input_ids"])
        for folder in (exported, lab.model("llama-tied"))
    )
    assert adapters != models
    assert tokens({}) == tokens({"model.tokenizer": lab.model("llama-tied")}) == adapters
    assert tokens({"model.template": "chatml"}) == models
    bare = shutil.copytree(exported, tmp_path / "bare", ignore=shutil.ignore_patterns("*.jinja"))
    assert tokens({"model.lora.adapter": bare}) == models


@pytest.mark.parametrize("maker", ["trainyard", "peft"])
def test_another_base_is_rejected_and_the_same_one_elsewhere_is_not(lab, bases, exported, maker, tmp_path):
    start = {"model.lora.adapter": exported if maker == "trainyard" else write_adapter(lab, tmp_path / "adapter")}
    same, other = bases
    accepted = trainyard_fails(0, "check", lab.prepare("llama-tied", {**start, "model.source": same})[0])
    assert "not available locally to compare" not in accepted.stderr
    assert "has other weights" in refusal(lab, {**start, "model.source": other})


def test_a_base_on_the_hub_is_identified_by_its_name_or_its_revisions_weights(hub, lab, bases, tmp_path):
    adapter = write_adapter(lab, tmp_path / "adapter")
    for revision, folder in zip(("v1", "main"), bases, strict=True):
        hub.push(revision, files_of(folder))
        trainyard("download", f"{NAME}@{revision}")

    def trained_on(name, revision=None):
        file = adapter / "adapter_config.json"
        named = {"base_model_name_or_path": name, "revision": revision}
        file.write_text(json.dumps(json.loads(file.read_text()) | named))
        return {"model.lora.adapter": adapter, "model.source": NAME}

    assert f"trained on owner/other, not {NAME}" in refusal(lab, trained_on("owner/other"))
    assert "has other weights" in refusal(lab, trained_on(NAME, "v1"))
    lab.check("llama-tied", trained_on(NAME, "v1") | {"model.source": f"{NAME}@v1"})


@pytest.mark.parametrize(
    "case", ["trained", *(pytest.param(case, marks=pytest.mark.slow) for case in ("adapted", "frozen", "shrunk"))]
)
def test_the_embeddings_take_the_adapters_rows_through_training_resume_and_export(lab, case, tmp_path):
    name, rows, options = GROWN[case]
    changes = write_resized_adapter(lab, adapter := tmp_path / "adapter", name, rows, options)
    run = lab.train_anew(name, {**changes, "train.epochs": 3, **(layout(2, zero=3) if case == "adapted" else {})})

    model = PeftModel.from_pretrained(resized_base(lab, name, rows), adapter, is_trainable=True).eval()
    batch = reference.samples(run.settings, "train", adapter)
    assert rows - 1 in batch[0]["labels"]
    assert run.metrics()[0]["loss"] == pytest.approx(reference.score(model, batch).loss.item(), rel=1e-4)
    assert run.tensors(3).keys() == reference.trained_parameters(model).keys()
    with torch.no_grad():
        for key, parameter in reference.trained_parameters(model).items():
            parameter.copy_(run.tensors(3)[key].view_as(parameter))

    shutil.rmtree(adapter)
    branch = Run(tmp_path / "branch", run.settings)
    trainyard("resume", run.folder, "--from", "step:1", "--into", branch.folder)
    assert_same_run(branch, run)

    for kind in ("hf", "peft", "gguf"):
        trainyard("export", branch.folder, "--format", kind, "--out", tmp_path / kind)
    reference.assert_tensors_agree(logits(merged := reference.load_model(tmp_path / "hf")), logits(model))
    again = PeftModel.from_pretrained(resized_base(lab, name, rows), tmp_path / "peft")
    reference.assert_tensors_agree(logits(again), logits(model))
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "gguf/model.gguf").tensors}
    assert (tensors["token_embd.weight"] == merged.get_input_embeddings().weight.detach().numpy()).all()

    options = ("--json", "--max-new-tokens", 1, "--logits", tmp_path / "logits.safetensors")
    prompt = json.loads(trainyard("generate", branch.folder, f"<{rows - 1}>", *options))["prompt_ids"]
    assert rows - 1 in prompt
    with torch.no_grad():
        expected = model(input_ids=torch.tensor([prompt])).logits[0]
    reference.assert_tensors_agree(load_file(tmp_path / "logits.safetensors"), {"logits": expected})


def test_an_adapter_that_resized_one_embedding_alone_is_rejected(lab, tmp_path):
    changes = write_resized_adapter(lab, tmp_path / "adapter", *GROWN["trained"])
    rewrite_weights(tmp_path / "adapter", lambda weights: {k: v for k, v in weights.items() if "lm_head" not in k})
    assert "has 340 tokens where the model has 331, but lacks lm_head.weight" in refusal(lab, changes, "llama-biased")


def blank_the_stop(weights):
    """Zeroes the stop token's row. As in Llama 3, other rows are zero too, and argmax picks one of those."""
    weights["lm_head.weight"][:3] = 0


def copy_an_ordinary_row(weights):
    weights["model.embed_tokens.weight"][1] = weights["model.embed_tokens.weight"][200]


def test_the_plan_adapts_only_the_embeddings_with_untrained_rows_and_says_why(lab, tmp_path):
    def check(source, changes=LORA):
        result = trainyard_fails(
            0, "check", lab.prepare("llama-biased", {**changes, "model.source": source})[0], "--json"
        )
        return json.loads(result.stdout)["trainable_parameters"], result.stderr

    def counted_by_peft(*tables):
        settings = {**LORA, "model.source": sound, "model.lora.targets": [*matrices, *tables]}
        return sum(each.numel() for each in reference.trained_parameters(reference.model_for(settings)).values())

    sound = lab.model("llama-biased")
    matrices = [f"{part}_proj" for part in ("q", "k", "v", "o", "gate", "up", "down")]
    count, notes = check(sound)
    assert count == counted_by_peft() and "never trained" not in notes
    count, notes = check(blank := change_weights(sound, tmp_path / "blank", blank_the_stop))
    assert count == counted_by_peft("lm_head")
    assert "also gets lm_head. The model never trained its rows for <|im_end|>," in notes
    count, notes = check(change_weights(sound, tmp_path / "copied", copy_an_ordinary_row))
    assert count == counted_by_peft("embed_tokens") and "its rows for <|im_start|>," in notes
    assert "never trained" not in check(blank, {**LORA, "model.lora.train_modules": ["lm_head"]})[1]
    start = {"model.lora.adapter": write_adapter(lab, tmp_path / "adapter", "llama-biased")}
    (config := tmp_path / "adapter/adapter_config.json").write_text(config.read_text().replace(str(sound), str(blank)))
    assert check(blank, start)[0] == check(blank, {**start, "model.lora.targets": ["v_proj", "lm_head"]})[0]


def test_untrained_rows_are_found_in_weights_that_the_run_downloads(hub, lab, tmp_path):
    hub.push("main", files_of(change_weights(lab.model("llama-biased"), tmp_path / "base", blank_the_stop)))
    run = lab.train_anew("llama-biased", {**LORA, "model.source": NAME, "train.max_steps": 3})
    assert run.tensors(3)["lm_head.lora_B.weight"].abs().max() > 0


def test_a_base_whose_stop_row_is_blank_learns_to_stop_in_peft_too(lab, tmp_path, monkeypatch):
    source = change_weights(lab.model("llama-biased"), tmp_path / "base", blank_the_stop)
    tokenizer = AutoTokenizer.from_pretrained(source, eos_token="<|endoftext|>")
    tokenizer.save_pretrained(source)
    (source / "generation_config.json").write_text('{"eos_token_id": 0}')
    rows = materials.write_rows(tmp_path / "rows.jsonl", [{"messages": CHAT}] * 5)
    changes = {**LORA, "model.source": source, "data.train": rows, "data.validation": rows, "train.epochs": 40}
    recipe, run = lab.prepare("llama-biased", {**changes, "checkpoint.keep": 1, "checkpoint.keep_epoch_ends": False})
    trainyard("train", recipe)
    assert "No step is left" in trainyard_fails(0, "train", recipe, "--resume-if-present").stderr
    trainyard("export", run.folder, "--format", "peft", "--out", out := tmp_path / "peft")

    assert json.loads((out / "generation_config.json").read_text())["eos_token_id"] == [0, 2]
    tokenizer = AutoTokenizer.from_pretrained(out)
    monkeypatch.chdir(tmp_path)
    model = AutoPeftModelForCausalLM.from_pretrained(out)
    prompt = tokenizer.apply_chat_template(CHAT[:1], add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**prompt, max_new_tokens=20, eos_token_id=tokenizer.eos_token_id, do_sample=False)
    assert tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :]) == "yard<|im_end|>"

    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "hf")
    ids = reference.load_model(tmp_path / "hf").generate(**prompt, max_new_tokens=20)
    assert tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :]) == "yard<|im_end|>"
    trainyard("export", run.folder, "--format", "gguf", "--out", tmp_path / "model.gguf")
    assert gguf.GGUFReader(tmp_path / "model.gguf").fields["tokenizer.ggml.eot_token_id"].contents() == 2


@pytest.mark.slow
def test_a_real_base_model_learns_to_stop(tmp_path):
    """SmolLM2-135M has rows for ChatML's tokens, and never trained them."""
    reference.require_download(name := "HuggingFaceTB/SmolLM2-135M")
    chats = [
        [{"role": "user", "content": f"Where is train {n}?"}, {"role": "assistant", "content": f"Train {n} is late."}]
        for n in range(11, 67)
    ]
    rows = materials.write_rows(tmp_path / "rows.jsonl", [{"messages": chat} for chat in chats[:48]])
    settings = {"model.source": name, "model.template": "chatml", "model.lora": True, "data.train": rows}
    settings |= {"train.batch_size": 4, "train.epochs": 2, "optimizer.lr": 5e-4, "schedule.warmup_steps": 2}
    trainyard("train", write_recipe(tmp_path / "recipe.yaml", {**settings, "output": tmp_path / "run"}))
    trainyard("export", tmp_path / "run", "--format", "peft", "--out", out := tmp_path / "peft")
    assert {"embed_tokens", "lm_head"} < set(LoraConfig.from_pretrained(out).target_modules)

    model = AutoPeftModelForCausalLM.from_pretrained(out, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(out)
    for question, reply in chats[48:]:
        prompt = tokenizer.apply_chat_template([question], add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**prompt, max_new_tokens=12, eos_token_id=tokenizer.eos_token_id)
        assert tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :]) == reply["content"] + "<|im_end|>"
