"""First-generation Qwen, which transformers lacks, compared with the equivalent Qwen 2."""

import base64
import json
import shutil

import materials
import pytest
import reference
from first_qwen import CONFIG, QWEN2_CONFIG, renamed
from materials import tokenizer_of
from model_checks import PROMPT, chat_prompt_ids, check_generation, on_token_rows, with_config
from product import trainyard, trainyard_fails
from safetensors.torch import save_file
from settings import LORA
from transformers import AutoTokenizer


@pytest.fixture(scope="module")
def qwen2_equivalent(lab):
    materials.write_model("qwen2_equivalent", lab.folder / "qwen2_equivalent", QWEN2_CONFIG)
    return lab.folder / "qwen2_equivalent"


@pytest.fixture(scope="module")
def qwen(lab, qwen2_equivalent):
    folder = shutil.copytree(qwen2_equivalent, lab.folder / "qwen")
    save_file(renamed(reference.load_model(qwen2_equivalent).state_dict()), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def test_logits_and_greedy_text_equal_the_equivalent_qwen2(qwen, qwen2_equivalent, tmp_path):
    tokenizer = tokenizer_of(qwen2_equivalent)
    check_generation(
        qwen, ["--raw"], tokenizer(PROMPT)["input_ids"], reference.load_model(qwen2_equivalent), tokenizer, tmp_path
    )


def test_gradients_equal_the_equivalent_qwen2_and_the_export_is_a_qwen_2(lab, qwen, tmp_path):
    run = lab.train(qwen.name, on_token_rows(lab))
    trainyard("export", run.folder, "--from", "step:1", "--format", "hf", "--out", tmp_path / "hf")
    model = reference.load_model(tmp_path / "hf")
    assert model.config.model_type == "qwen2"
    reference.assert_tensors_agree(run.tensors(1), renamed(model.state_dict()), tolerance=0)

    expected = reference.gradients(model, reference.batches(run.settings)[1])
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), renamed(expected))


def test_lora_goes_by_its_own_names_and_merges(lab, qwen, qwen2_equivalent, tmp_path):
    run = lab.train(qwen.name, {**on_token_rows(lab), **LORA, "model.lora.targets": ["c_attn", "w1"]})
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "hf")

    adapter, expected = run.tensors(2), renamed(reference.load_model(qwen2_equivalent).state_dict())
    modules = [name.removesuffix(".lora_A.weight") for name in adapter if "lora_A" in name]
    assert len(modules) == 4
    for module in modules:
        update = adapter[f"{module}.lora_B.weight"].view(-1, 3) @ adapter[f"{module}.lora_A.weight"].view(3, -1)
        expected[f"{module}.weight"] += 7 / 3 * update
    reference.assert_tensors_agree(renamed(reference.load_model(tmp_path / "hf").state_dict()), expected, 1e-6)


def test_samples_end_where_the_maths_would_change(lab, qwen, tmp_path):
    def recipe(name, **changes):
        folder = with_config(qwen, tmp_path / name, seq_length=64, **changes)
        return lab.prepare(qwen.name, {**on_token_rows(lab), "model.source": folder})[0]

    assert "use_dynamic_ntk" in trainyard_fails(2, "check", recipe("both")).stderr
    assert "use_logn_attn" in trainyard_fails(2, "check", recipe("one", use_dynamic_ntk=False)).stderr
    trainyard("check", recipe("neither", use_dynamic_ntk=False, use_logn_attn=False))


def test_a_folder_with_a_tiktoken_vocabulary_trains_and_exports_for_transformers(lab, qwen, tmp_path):
    folder = shutil.copytree(qwen, tmp_path / "qwen", ignore=shutil.ignore_patterns("tokenizer*", "*.jinja", "gen*"))
    tokens = [*(bytes([byte]) for byte in range(256)), b"th", b"the", b" the"]
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))
    (folder / "qwen.tiktoken").write_text("".join(lines))
    run = lab.train(qwen.name, {"model.source": folder, "train.max_steps": 2, "data.max_length": 128})
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "hf")

    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "hf")
    ids = chat_prompt_ids(tokenizer, "at the yard")
    assert tokens.index(b" the") in ids
    check_generation(run.folder, [], ids, reference.load_model(tmp_path / "hf"), tokenizer, tmp_path, "at the yard")
