"""An export is atomic, and reports its true difference from the checkpoint."""

import json
import os
import signal
import subprocess
import sys

import gguf
import materials
import pytest
import reference
import torch
from product import PROGRAMS, TIMEOUT_SECONDS, attempt, execute, trainyard, trainyard_fails, wait_until
from safetensors.torch import load_file
from settings import LORA
from transformers import AutoTokenizer, GenerationConfig, LlamaConfig

SAMPLE = "The 7:15 to Zürich leaves from platform 12. Does it stop at the old yard?\n"
FORMATS = {"hf": ("export", "model.safetensors"), "gguf": ("tiny.gguf", "tiny.gguf")}


def export(source, out, *options):
    return json.loads(trainyard("export", source, "--out", out, "--json", *options))


def peak_bytes(*arguments):
    """Measures through a small parent process, since a child inherits its parent's peak RSS."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(execute(sys.executable, "-c", measure, PROGRAMS / "trainyard", *arguments).split()[-1])


def test_the_reported_difference_is_what_transformers_sees(lab, tmp_path):
    source = lab.model("llama-biased")
    report = export(source, tmp_path / "export", "--format", "hf", "--dtype", "bf16", "--max-shard-size", "20kB")
    files = sorted((tmp_path / "export").iterdir())
    assert report["files"] == [str(file) for file in files]
    assert report["bytes"] == sum(file.stat().st_size for file in files)
    shards = [load_file(file) for file in files if file.suffix == ".safetensors"]
    assert len(shards) > 3
    assert all(len(shard) == 1 or sum(tensor.nbytes for tensor in shard.values()) <= 20_000 for shard in shards)

    original, exported = (reference.load_model(folder) for folder in (source, tmp_path / "export"))
    gaps = {name: (exported.state_dict()[name] - value).abs().max() for name, value in original.state_dict().items()}
    ids = torch.tensor([[0, *AutoTokenizer.from_pretrained(source)(SAMPLE).input_ids]])
    with torch.no_grad():
        expected, actual = (model(input_ids=ids).logits[0] for model in (original, exported))
    assert report["difference"] == {
        "tensors": len(gaps),
        "weights": max(gaps.values()).item(),
        "worst_tensor": max(gaps, key=gaps.get),
        "logits": pytest.approx((actual - expected).abs().max().item(), rel=0.01),
        "positions": len(expected),
        "same_choices": (actual.argmax(1) == expected.argmax(1)).sum().item(),
    }


def test_an_export_carries_the_template_of_training_and_its_stops(lab, tmp_path):
    run = lab.train("llama-tied", {**LORA, "model.template": "llama2", "train.max_steps": 3})
    report = export(run.folder, tmp_path / "export", "--format", "hf")
    assert report["difference"]["weights"] == 0
    # The checkpoint runs with its adapter unmerged, so sums are computed in a different order.
    assert 0 < report["difference"]["logits"] < 1e-4
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "export")
    rendered = tokenizer.apply_chat_template([{"role": "user", "content": "dawn"}], tokenize=False)
    assert rendered == "<|endoftext|>[INST] dawn [/INST]"
    assert GenerationConfig.from_pretrained(tmp_path / "export").eos_token_id == [tokenizer.eos_token_id]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("call", ["write", "fsync", "rename"])
def test_a_full_disk_leaves_nothing(lab, faults, kind, call, tmp_path):
    name, weights = FORMATS[kind]
    out = tmp_path / "out"
    faults.arm(out if call == "rename" else weights, only=call)
    result = trainyard_fails(1, "export", lab.model("gpt2"), "--format", kind, "--out", out / name)
    assert "No space left" in result.stderr
    assert list(out.iterdir()) == []


@pytest.mark.parametrize("kind", FORMATS)
def test_the_next_export_clears_what_a_killed_one_left(lab, faults, kind, tmp_path):
    name, weights = FORMATS[kind]
    out = tmp_path / "out"
    command = ("export", lab.model("gpt2"), "--format", kind, "--out", out / name)
    faults.arm(weights, call=5, signal=signal.SIGKILL, only="write")
    assert attempt(PROGRAMS / "trainyard", *command).returncode == -signal.SIGKILL
    assert [path.name for path in out.iterdir()] == [f".{name}.partial"]

    assert trainyard(*command) == f"{out / name}\n"
    assert not list(out.glob(".*"))
    assert "exists already" in trainyard_fails(2, *command).stderr


def test_ctrl_c_leaves_nothing(lab, faults, tmp_path):
    faults.arm("model.safetensors", call=5, signal=signal.SIGINT, only="write")
    result = trainyard_fails(1, "export", lab.model("gpt2"), "--format", "hf", "--out", tmp_path / "out/export")
    assert "interrupted" in result.stderr
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize("kind", FORMATS)
def test_a_weight_that_the_disk_changed_fails_the_export(lab, faults, kind, tmp_path):
    name, weights = FORMATS[kind]
    out = tmp_path / "out"
    command = ("export", lab.model("llama-biased"), "--format", kind, "--dtype", "fp16", "--out", out / name)
    faults.arm(weights, call=1, seconds=TIMEOUT_SECONDS, only="fsync")
    with subprocess.Popen([PROGRAMS / "trainyard", *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: faults.strikes or process.poll() is not None)
            assert "Another export" in trainyard_fails(2, *command).stderr
            (draft,) = out.rglob(weights)
            with draft.open("r+b") as file:
                file.seek(-200, os.SEEK_END)
                low_byte = file.read(1)[0]
                file.seek(-200, os.SEEK_END)
                file.write(bytes([low_byte ^ 2]))
        finally:
            faults.stop_waiting()
        errors = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == 1
    assert "which rounding to fp16 does not explain" in errors
    assert list(out.iterdir()) == []


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_embeddings_of_several_slices_are_merged_and_checked_in_full(lab, tmp_path):
    config = LlamaConfig(hidden_size=64, num_attention_heads=2, **materials.LLAMA | {"vocab_size": 40_000})
    materials.write_model("wide", tmp_path / "model", config)
    rows = materials.write_rows(tmp_path / "rows.jsonl", materials.token_rows([50] * 5, seed=1, vocabulary=40_000))
    ends = {**LORA, "model.lora.targets": ["embed_tokens", "lm_head"], "model.source": tmp_path / "model"}
    run = lab.train("llama-tied", {**ends, "data.train": rows, "data.validation": rows, "schedule.warmup_steps": 0})
    assert export(run.folder, tmp_path / "hf", "--format", "hf")["difference"]["logits"] < 1e-4
    expected = reference.model_for(run.settings, run.tensors(2)).merge_and_unload().state_dict()
    torch.testing.assert_close(load_file(tmp_path / "hf/model.safetensors"), dict(expected))
    export(run.folder, tmp_path / "wide.gguf", "--format", "gguf", "--dtype", "q8_0")
    (head,) = (each for each in gguf.GGUFReader(tmp_path / "wide.gguf").tensors if each.name == "output.weight")
    merged = load_file(tmp_path / "hf/model.safetensors")["lm_head.weight"].numpy()
    assert head.data.tobytes() == gguf.quantize(merged, head.tensor_type).tobytes()


def test_memory_grows_with_neither_the_layers_nor_the_vocabulary(tmp_path):
    peaks = {}
    for layers, rows in ((1, 331), (12, 40_000)):
        sizes = {"hidden_size": 512, "intermediate_size": 1536, "num_attention_heads": 8, "num_hidden_layers": layers}
        config = LlamaConfig(**sizes, **materials.SHARED | {"vocab_size": rows})
        materials.write_model("deep", tmp_path / f"{layers}", config)
        peaks[layers] = peak_bytes(
            "export", tmp_path / f"{layers}", "--format", "hf", "--out", tmp_path / f"out-{layers}"
        )
    deep_bytes = (tmp_path / "12/model.safetensors").stat().st_size
    assert 0 < peaks[12] < peaks[1] + deep_bytes / 5
