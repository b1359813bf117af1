"""The speech task from shards to exports, compared with MooER's model in PyTorch."""

import io
import itertools
import json
import shutil

import jiwer
import materials
import pytest
import reference
import soundfile
import speech_reference as speech
import torch
from adapters import write_adapter
from evaluations import evaluate, verdict_of
from model_checks import TWO_STEPS
from peft import PeftModel
from product import Run, assert_same_run, json_lines, trainyard, trainyard_fails, wait_until
from safetensors.torch import load_file
from settings import BF16, ENDLESS, LORA, RECOMPUTE, layout, pipeline, placed

TRAIN = speech.clips(20, seed=1)
HELD_OUT = speech.clips(4, seed=2)
SECOND_STEP = list(TRAIN.values())[5:10]
ALL_TRAIN = {"model.audio.freeze": []}
# Enough training to learn EOS, but not to be confident, so that beam search differs from greedy decoding.
LEARNS = {"train.epochs": 4, "generate.clips": 4, "generate.max_new_tokens": 8, "checkpoint.every_steps": 0}
LEARNS |= {"eval.verdict": True, "eval.max_new_tokens": 8}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    return {
        "whisper": speech.write_whisper(folder / "whisper", 80),
        "whisper-128": speech.write_whisper(folder / "whisper-128", 128),
        "paraformer": speech.write_paraformer(folder / "paraformer"),
        "train": materials.write_tar(folder / "train.tar", speech.members_of(TRAIN.items())),
        "held-out": materials.write_tar(folder / "held-out.tar", speech.members_of(HELD_OUT.items())),
    }


def task(files, encoder="whisper"):
    return {
        "task": "speech",
        "model.encoder": files.get(encoder, encoder),
        "model.audio.real_length": True,
        "model.audio.stack": 3,
        "model.audio.adapter_width": 40,
        "data.train": files["train"],
        "data.validation": files["held-out"],
        "generate.clips": 0,
    }


def check_second_step(run, utterances=SECOND_STEP):
    model = speech.SpeechModel(run.settings).take(run.tensors(1))
    if "model.audio.adapter" in run.settings:
        model.load_state_dict(load_file(run.settings["model.audio.adapter"]), strict=False)
    loss, accuracy = model.score(utterances)
    loss.backward()
    assert run.metrics()[1]["loss"] == pytest.approx(loss.item(), rel=reference.TOLERANCE)
    assert run.metrics()[1]["accuracy"] == pytest.approx(accuracy)
    expected = {name: each.grad for name, each in model.trained().items()}
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), expected)


CASES = {
    "whisper-lora": ("whisper", LORA),
    "whisper-all": ("whisper", ALL_TRAIN),
    "whisper-30-seconds": ("whisper-128", {**ALL_TRAIN, "model.audio.real_length": False, "model.audio.stack": 7}),
    "real-whisper": ("openai/whisper-tiny", {"model.audio.freeze": ["encoder", "llm"]}),
    "real-whisper-30-seconds": ("openai/whisper-tiny", {"model.audio.real_length": False, "model.audio.stack": 10}),
    "paraformer-all": ("paraformer", ALL_TRAIN),
    "paraformer-sharded": ("paraformer", {**ALL_TRAIN, **layout(3, zero=3), **placed("cpu"), **RECOMPUTE}),
    "tied-in-the-middle": ("whisper", {**ALL_TRAIN, **pipeline(3), "parallel.stage_blocks": [2, 3, 2]}),
    "tied-on-the-last-stage": ("whisper", {**pipeline(2), "parallel.stage_blocks": [3, 4]}),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case == "real-whisper-30-seconds")) for case in CASES]
)
def test_loss_accuracy_and_gradients_equal_the_reference(lab, files, case):
    encoder, changes = CASES[case]
    if encoder not in files:
        reference.require_download(encoder)
    check_second_step(lab.train("llama-tied", {**task(files, encoder), **TWO_STEPS, **changes}))


@pytest.mark.parametrize("encoder", ["whisper", "paraformer"])
def test_bf16_is_near_the_reference(lab, files, encoder):
    run = lab.train("llama-tied", {**task(files, encoder), **TWO_STEPS, **LORA, **BF16})
    loss, _ = speech.SpeechModel(run.settings).take(run.tensors(1)).score(SECOND_STEP)
    assert run.metrics()[1]["loss"] == pytest.approx(loss.item(), rel=5e-3)


def test_the_encoder_trains_through_a_frozen_adapter_and_model(lab, files, tmp_path):
    changes = {**task(files), **TWO_STEPS, "model.audio.freeze": ["adapter", "llm"]}
    start = speech.SpeechModel(lab.settings("gpt2", changes)).write_projector(tmp_path / "start.safetensors")
    check_second_step(lab.train("gpt2", {**changes, "model.audio.adapter": start}))


def test_a_resume_in_mid_shard_is_bit_identical(lab, files, tmp_path):
    changes = {**task(files), **LORA, **layout(2, zero=2), "data.shuffle": True, "model.lora.dropout": 0.1}
    run = lab.train("llama-tied", changes)
    branch = Run(tmp_path / "branch", run.settings)
    trainyard("resume", run.folder, "--from", "step:2", "--into", branch.folder)
    assert_same_run(branch, run)


def with_undecodable(files, keys, folder):
    """These clips have valid headers, so the error appears only when they are decoded."""
    members = speech.members_of(TRAIN.items())
    for key in keys:
        soundfile.write(flac := io.BytesIO(), TRAIN[key][0], speech.RATE, format="FLAC")
        members[f"{key}.flac"] = flac.getvalue()[:-3000] + bytes(3000)
        del members[f"{key}.wav"]
    return {**task(files), **TWO_STEPS, "data.train": materials.write_tar(folder / "damaged.tar", members)}


@pytest.mark.parametrize("ranks", [layout(2, zero=3), pipeline(2)], ids=["zero-3", "pipeline"])
def test_a_clip_that_fails_to_decode_keeps_its_slot_and_has_no_weight(lab, files, ranks, tmp_path):
    run = lab.train("llama-tied", {**with_undecodable(files, ["clip-1-6"], tmp_path), **ranks})
    check_second_step(run, SECOND_STEP[:1] + SECOND_STEP[2:])
    assert any("damaged.tar" in each["message"] and "clip-1-6" in each["message"] for each in run.events("notice"))


def test_too_many_such_clips_stop_the_run_and_a_step_of_only_them_is_skipped(lab, files, tmp_path):
    changes = with_undecodable(files, list(TRAIN)[:5], tmp_path)
    recipe, run = lab.prepare("llama-tied", {**changes, "checkpoint.every_steps": 0})
    assert "5 of the 20 training clips" in trainyard_fails(1, "train", recipe).stderr
    assert run.checkpoint_steps() == [1]
    trainyard("resume", run.folder)
    assert [row.get("skipped", False) for row in run.metrics()] == [True, False]
    trainyard("verify", lab.prepare("llama-tied", changes)[0], "--steps", 2)


def test_no_clip_is_skipped_while_its_disk_is_away(lab, files, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    for key, (sound, text) in TRAIN.items():
        (disk / f"{key}.wav").write_bytes(speech.wav_bytes(sound))
        with (tmp_path / "list.jsonl").open("a") as rows:
            print(json.dumps({"key": key, "wav": f"disk/{key}.wav", "txt": text}), file=rows)
    run = lab.start("llama-tied", {**task(files), **ENDLESS, "data.train": tmp_path / "list.jsonl"})
    wait_until(run.metrics)
    disk.rename(tmp_path / "away")
    run.wait_for("failed")
    assert {row["samples"] for row in run.metrics()} == {5}


def transcribe(subject, files, *options):
    lines = json_lines(trainyard("transcribe", subject, files["held-out"], "--json", "--max-new-tokens", 8, *options))
    return [line["text"] for line in lines[:-1]], lines[-1]


def test_transcripts_equal_transformers_and_their_score_jiwers(lab, files):
    run = lab.train("llama-tied", {**task(files), **LEARNS})
    found = {1: [], 4: []}
    for step, beams in itertools.product((4, 8, 12), found):
        model = speech.SpeechModel(run.settings).take(run.tensors(step))
        texts, score = transcribe(run.folder, files, "--from", f"step:{step}", "--beams", beams)
        assert texts == [model.transcribe(sound, beams, 8) for sound, _ in HELD_OUT.values()]
        assert score["wer"] == pytest.approx(jiwer.wer([text for _, text in HELD_OUT.values()], texts))
        found[beams] += texts
    assert found[1] != found[4]


@pytest.mark.parametrize(
    "ranks",
    [{}, layout(3, zero=3), {**pipeline(2), "parallel.stage_blocks": [2, 5]}],
    ids=["plain", "zero-3", "stages"],
)
def test_validation_and_eval_have_the_error_rates_of_transcribe(lab, files, ranks, tmp_path):
    run = lab.train("llama-tied", {**task(files), **LEARNS, **ranks})
    row, (texts, score) = run.metrics("validation")[-1], transcribe(run.folder, files)
    assert (row["wer"], row["cer"]) == (score["wer"], score["cer"])
    summary, rows = verdict_of(run) if ranks else evaluate(run.folder, files["held-out"], "--out", tmp_path)
    assert [row["prediction"] for row in rows] == texts
    assert summary["scores"]["wer"]["value"] == pytest.approx(jiwer.wer([text for _, text in HELD_OUT.values()], texts))


def test_transcribe_takes_files_and_continues_past_a_bad_one(lab, files, tmp_path):
    run = lab.train("llama-tied", {**task(files), **LEARNS})
    sound = HELD_OUT["clip-2-0"][0]
    for name, content in {"brief": sound[:100], "long": sound.repeat(110), "good": sound}.items():
        (tmp_path / f"{name}.wav").write_bytes(speech.wav_bytes(content))
    result = trainyard_fails(2, "transcribe", run.folder, *tmp_path.glob("*.wav"), "--max-new-tokens", 8)
    assert result.stdout.split("\t")[1] == transcribe(run.folder, files)[0][0] + "\n"
    assert "too short" in result.stderr and "30 s" in result.stderr
    (tmp_path / "junk.wav").write_text("no audio")
    assert (
        "junk.wav" in trainyard_fails(2, "transcribe", run.folder, tmp_path / "good.wav", tmp_path / "junk.wav").stderr
    )


@pytest.mark.parametrize("kind", ["hf", "peft", "mooer"])
def test_an_export_transcribes_as_its_run_does(lab, files, kind, tmp_path):
    run = lab.train("llama-tied", {**task(files, "paraformer"), **LORA, **LEARNS, **ALL_TRAIN})
    trainyard("export", run.folder, "--format", kind, "--out", tmp_path / "first")
    moved = shutil.move(tmp_path / "first", tmp_path / "moved")
    assert transcribe(moved, files, "--beams", 2) == transcribe(run.folder, files, "--beams", 2)


def test_mooers_files_load_in_pytorch_and_are_a_starting_point(lab, files, tmp_path):
    run = lab.train("llama-tied", {**task(files), **TWO_STEPS, **LORA})
    trainyard("export", run.folder, "--from", "step:1", "--format", "mooer", "--out", out := tmp_path / "out")
    model = speech.SpeechModel(run.settings)
    model.llm = PeftModel.from_pretrained(reference.load_model(lab.model("llama-tied")), out / "new_llm")
    projector = torch.load(out / "adapter_project.pt", weights_only=True)
    assert len(projector) == 4 and not model.load_state_dict(projector, strict=False).unexpected_keys
    assert model.score(SECOND_STEP)[0].item() == pytest.approx(run.metrics()[1]["loss"], rel=reference.TOLERANCE)

    torch.save(projector, tmp_path / "saved.pt")
    start = {"model.audio.adapter": tmp_path / "saved.pt", "model.lora.adapter": out / "new_llm"}
    again = lab.train("llama-tied", {**task(files), **TWO_STEPS, **start, "optimizer.lr": 1e-30})
    assert again.metrics()[1]["loss"] == run.metrics()[1]["loss"]


def test_a_frozen_lora_is_applied_resumed_exported_and_never_trained(lab, files, tmp_path):
    adapter = write_adapter(lab, tmp_path / "lora", target_modules=["v_proj", "embed_tokens", "lm_head"])
    frozen = {**task(files), **TWO_STEPS, "model.audio.freeze": ["encoder", "llm"]}
    run = lab.train("llama-tied", {**frozen, "model.lora.adapter": adapter})
    check_second_step(run)
    branch = Run(tmp_path / "branch", run.settings)
    trainyard("resume", run.folder, "--from", "step:1", "--into", branch.folder)
    assert_same_run(branch, run)
    trainyard("export", run.folder, "--format", "mooer", "--out", tmp_path / "out")
    assert transcribe(tmp_path / "out", files) == transcribe(run.folder, files)

    write_adapter(lab, run.folder / "start", target_modules=["v_proj"])
    assert "are not those" in trainyard_fails(2, "transcribe", run.folder, files["held-out"]).stderr
    assert "freeze the new LoRA" in trainyard_fails(2, "check", lab.prepare("llama-tied", {**frozen, **LORA})[0]).stderr


@pytest.mark.slow
@pytest.mark.parametrize("changes", [LORA, ALL_TRAIN], ids=["lora", "everything"])
def test_a_run_starts_from_another_runs_encoder_adapter_and_llm(lab, files, changes):
    parent = lab.train_anew("llama-tied", {**task(files), **TWO_STEPS, **changes})
    inherited = ("model.audio.stack", "model.audio.adapter_width", "model.audio.real_length")
    own = {key: value for key, value in task(files).items() if key not in inherited}
    child = lab.train_anew("llama-tied", {**own, **TWO_STEPS, **changes, "model.source": parent.folder})
    assert child.metrics("validation")[0]["loss"] == parent.metrics("validation")[-1]["loss"]
    shutil.rmtree(parent.folder)
    trainyard("resume", child.folder.rename(child.folder.with_suffix(".moved")), "train.max_steps=3")


def test_an_encoder_may_move_but_not_change_and_a_whole_export_does_without_it(lab, files, tmp_path):
    folder = shutil.copytree(files["paraformer"].parent, tmp_path / "encoder")
    run = lab.train_anew("llama-tied", {**task(files), **TWO_STEPS, "model.encoder": folder / "encoder.pth"})
    trainyard("export", run.folder, "--from", "step:1", "--format", "hf", "--out", export := tmp_path / "hf")
    moved = folder.rename(tmp_path / "moved") / "encoder.pth"
    assert "is gone" in trainyard_fails(2, "resume", run.folder, "train.max_steps=3").stderr
    trainyard("resume", run.folder, "train.max_steps=3", f"model.encoder={moved}")
    torch.save(speech.sanm().state_dict(), moved)
    assert "changed since" in trainyard_fails(2, "resume", run.folder, "train.max_steps=4").stderr

    start = {"model.source": export, "model.encoder": export, "optimizer.lr": 1e-30}
    again = lab.train("llama-tied", {**task(files), **TWO_STEPS, **start})
    assert again.metrics()[1]["loss"] == run.metrics()[1]["loss"]


def test_the_planner_knows_an_encoders_activations(lab, files):
    changes = {**ALL_TRAIN, "model.audio.real_length": False, "model.audio.stack": 10}
    (rank,) = lab.train("llama-tied", {**task(files), **TWO_STEPS, **changes}).memory()
    assert rank["estimated_tensor_bytes"] == pytest.approx(rank["peak_tensor_bytes"], rel=0.25)


def test_what_cannot_be_trained_is_rejected_by_name(lab, files, tmp_path):
    def refusal(changes):
        return trainyard_fails(2, "check", lab.prepare("llama-tied", {**task(files), **changes})[0]).stderr

    for kind, name in {"hubert": "HuBERT", "wav2vec2-bert": "w2v-BERT"}.items():
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        assert name in refusal({"model.encoder": tmp_path})
    assert "Nothing is left to train" in refusal({"model.audio.freeze": ["encoder", "adapter", "llm"]})
    assert "CMVN" in refusal({"model.encoder": shutil.copy(files["paraformer"], tmp_path)})
    start = speech.SpeechModel(lab.settings("llama-tied", task(files))).write_projector(tmp_path / "a.safetensors")
    assert "model.audio.stack" in refusal({"model.audio.adapter": start, "model.audio.stack": 2})
