"""Compares shards with Python's tarfile, and prompts with MooER's layout."""

import io
import json
import resource
import signal
import subprocess
import tarfile

import numpy as np
import pytest
import soundfile
from audio_probe import audio_probe, chord, encoded
from materials import write_tar
from product import PROGRAMS, trainyard, trainyard_fails
from text_probe import SMOLLM2, hub_tokenizer
from transformers import AutoTokenizer


@pytest.fixture
def probe(tmp_path):
    with audio_probe(tmp_path) as running:
        yield running


def read_tar(path):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


@pytest.mark.parametrize("layout", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
@pytest.mark.parametrize("packing", ["", "gz", "bz2", "xz"])
def test_shards_of_tarfile_are_read(probe, tmp_path, layout, packing):
    keys = {"speaker/1.0": 0.3, "录音 é": 0.4, "long" * 60: 0.5}
    members = {f"{key}.flac": encoded(chord(seconds), kind="FLAC") for key, seconds in keys.items()}
    members |= {f"{key}.txt": f"SAYS▁{key}\n".encode() for key in reversed(keys)}
    write_tar(tmp_path / "shard", members, f"w:{packing}", format=layout)
    (tmp_path / "data.list").write_text("shard\n")
    clips, notices = probe.clips(tmp_path / "data.list")
    assert (list(clips), notices) == (list(keys), [])
    for key, (transcript, waveform) in clips.items():
        assert transcript == f"SAYS {key}"
        np.testing.assert_allclose(waveform, chord(keys[key]), atol=1e-4)


@pytest.mark.parametrize(
    ("prompt", "words"),
    [("asr", "Transcribe speech to text. "), ("ast", "Translate speech to english text. "), ("Who?", "Who?")],
)
def test_a_sample_has_the_ids_that_mooer_gives(probe, tmp_path, prompt, words):
    folder = hub_tokenizer(SMOLLM2)
    shard = write_tar(tmp_path / "a.tar", {"a.txt": "IT'S▁FINE你好".encode(), "a.wav": encoded(chord(1))})
    sample = probe.answer("epoch", source=shard, tokenizer=folder, prompt=prompt)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    chat = f"<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\n{words}<|im_end|>\n"
    chat += "<|im_start|>assistant\n"
    ids = [0] * 25 + tokenizer.encode(chat + "IT'S FINE你好") + [tokenizer.eos_token_id]
    masked = 25 + len(tokenizer.encode(chat))
    assert sample["input_ids"] == ids
    assert sample["labels"] == [-100] * masked + ids[masked:]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_memory_is_flat_at_ten_times_the_shards(tmp_path, mode):
    audio = encoded(chord(0.5))
    peaks = []
    for shards in (4, 40):
        folder = tmp_path / str(shards)
        folder.mkdir()
        for shard in range(shards):
            members = {f"{shard}-{n}.{end}": part for n in range(100) for end, part in (("txt", b"a"), ("wav", audio))}
            write_tar(folder / f"{shard}.tar", members, mode, **({"compresslevel": 1} if "gz" in mode else {}))
        with audio_probe(tmp_path) as probe:
            assert probe.answer("epoch", source=folder)["decoded"] == shards * 100
            peaks.append(probe.peak_bytes())
    print("peak bytes", peaks)
    # The other 36 shards hold 58 MB.
    assert peaks[1] - peaks[0] < 6e6


def test_ranks_that_start_together_share_one_index(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINYARD_DATA_CACHE", str(tmp_path / "cache"))
    members = {f"{n}.{end}": part for n in range(50) for end, part in (("txt", b"a"), ("wav", encoded(chord(0.3))))}
    request = json.dumps({"action": "epoch", "source": str(write_tar(tmp_path / "a.tar.gz", members, "w:gz"))})
    with audio_probe(tmp_path) as first, audio_probe(tmp_path) as second, audio_probe(tmp_path) as third:
        ranks = [probe.process for probe in (first, second, third)]
        for rank in ranks:
            rank.stdin.write(request.encode() + b"\n")
            rank.stdin.flush()
        assert [json.loads(rank.stdout.readline()).get("decoded") for rank in ranks] == [50] * 3
    # The unpacked shard, its index, the index of all shards, and the tokens.
    assert sorted(path.suffix for path in (tmp_path / "cache").glob("*.*")) == [".entry"] * 4


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "my a.wav").write_bytes(encoded(chord(2, 8000), 8000))
    (tmp_path / "b.flac").write_bytes(encoded(chord(1), kind="FLAC"))
    (tmp_path / "wav.scp").write_text(f"a my a.wav\n乙\t{tmp_path}/b.flac\nc b.flac\n")
    (tmp_path / "text").write_text("\ufeff乙\u3000你好\r\na two  words \r\n\r\nc see\r\nabsent none")
    return ["shard", "--wav-scp", tmp_path / "wav.scp", "--text", tmp_path / "text", "--out", tmp_path / "out"]


def test_shard_packs_as_mooer_does_and_the_folder_can_move(probe, tmp_path, corpus):
    assert trainyard(*corpus, "--per-shard", 2).strip() == str(tmp_path / "out/data.list")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert (moved / "data.list").read_text() == "shards_000000000.tar\nshards_000000001.tar\n"
    assert list(read_tar(moved / "shards_000000000.tar").items()) == [
        ("乙.txt", "你好".encode()),
        ("乙.flac", (tmp_path / "b.flac").read_bytes()),
        ("a.txt", b"two  words"),
        ("a.wav", (tmp_path / "my a.wav").read_bytes()),
    ]
    clips, notices = probe.clips(moved)
    assert (list(clips), notices) == (["乙", "a", "c"], [])


def test_shard_cuts_segments(tmp_path, corpus):
    (tmp_path / "segments").write_text("a a 0.5 1.25\nc a 1.0 -1\n")
    trainyard(*corpus, "--segments", tmp_path / "segments")
    members = read_tar(tmp_path / "out/shards_000000000.tar")
    for name, expected in (("a.wav", chord(2)[8000:20000]), ("c.wav", chord(2)[16000:])):
        waveform, rate = soundfile.read(io.BytesIO(members[name]))
        assert rate == 16000
        np.testing.assert_allclose(waveform[300:-300], expected[300:-300], atol=1e-3)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("c nowhere.wav", "nowhere.wav: There is no such file"),
        ("c touch marker |", "text:4: c: This is a command"),
        ("c c.m4a", "does not read m4a"),
        ("c text", "The audio is damaged"),
        ("a b.flac", "wav.scp:2: The key a is also on line 1"),
    ],
)
def test_shard_leaves_nothing_when_it_fails(tmp_path, corpus, line, problem):
    (tmp_path / "wav.scp").write_text(f"a my a.wav\n{line}\n")
    before = set(tmp_path.iterdir())
    assert problem in trainyard_fails(2, *corpus).stderr
    assert set(tmp_path.iterdir()) == before


def test_shard_leaves_nothing_when_the_disk_is_full(tmp_path, corpus):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    before = set(tmp_path.iterdir())
    result = subprocess.run([PROGRAMS / "trainyard", *corpus], preexec_fn=limit_files, capture_output=True, text=True)
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert set(tmp_path.iterdir()) == before


def test_shard_names_what_it_leaves_out_and_overwrites_nothing(tmp_path, corpus):
    (tmp_path / "wav.scp").write_text("a my a.wav\nc nowhere.wav\nmute b.flac\n")
    notes = trainyard_fails(0, *corpus, "--max-bad-share", 0.5).stderr
    for part in ("text:4: c: ", "lacks: absent and 1 more", "lacks: mute", "Packed 1 utterance"):
        assert part in notes
    assert "already exists and is not an empty folder" in trainyard_fails(2, *corpus).stderr
    assert list(read_tar(tmp_path / "out/shards_000000000.tar")) == ["a.txt", "a.wav"]
