"""Compares features with transformers and Kaldi, decoded audio with its source, and error rates with jiwer."""

import json
import random

import jiwer
import kaldi_native_fbank
import numpy as np
import pytest
from audio_probe import audio_probe, chord, encoded
from transformers import WhisperFeatureExtractor, audio_utils


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    with audio_probe(tmp_path_factory.mktemp("probe")) as running:
        yield running


def noisy(samples):
    """The last sample is the loudest, and only a frame beyond the real length is centred on it."""
    waveform = 0.02 * chord(samples / 16000) + np.random.default_rng(samples).normal(0.001, 0.001, samples)
    waveform[samples // 2 : samples * 3 // 4] = 0
    waveform[-1] = 1
    return waveform.astype(np.float32)


def assert_close(actual, expected, tolerance=1e-3):
    assert actual.shape == expected.shape
    worst = np.abs(actual - expected).max()
    print(f"worst difference {worst:.1e}")
    assert worst < tolerance


@pytest.mark.parametrize("samples", [100, 1600, 16001, 479_990, 500_000])
@pytest.mark.parametrize(("mel_bins", "normalize"), [(80, False), (128, False), (80, True)])
def test_whisper_features_equal_transformers(probe, samples, mel_bins, normalize):
    waveform = noisy(samples)
    extract = WhisperFeatureExtractor(feature_size=mel_bins)
    expected = extract(waveform, sampling_rate=16000, do_normalize=normalize).input_features[0].T
    settings = {"mel_bins": mel_bins, "normalize": normalize}
    assert_close(probe.features(waveform, **settings), np.asarray(expected))
    assert_close(probe.features(waveform, real_length=True, **settings), np.asarray(expected[: -(-samples // 160)]))


def kaldi_rows(waveform):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.window_type = "hamming"
    options.mel_opts.num_bins = 80
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(16000, (waveform * 32768).tolist())
    bank.input_finished()
    frames = np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)])
    padded = np.pad(frames, ((3, 6), (0, 0)), mode="edge")
    return np.array([padded[start : start + 7].ravel() for start in range(0, len(frames), 6)])


@pytest.mark.parametrize("samples", [400, 1359, 1360, 48000])
def test_paraformer_features_equal_kaldi(probe, tmp_path, samples):
    waveform = noisy(samples)
    expected = kaldi_rows(waveform)
    assert_close(probe.features(waveform, paraformer=True), expected)

    shift, scale = np.linspace(-14, -8, 560), np.linspace(0.1, 0.2, 560)
    parts = [
        f"<{tag}> 560 560\n<LearnRateCoef> 0 [ {' '.join(map(str, values))} ]\n"
        for tag, values in (("AddShift", shift), ("Rescale", scale))
    ]
    (tmp_path / "am.mvn").write_text(f"<Nnet>\n<Splice> 560 560\n[ 0 ]\n{''.join(parts)}</Nnet>\n")
    assert_close(probe.features(waveform, paraformer=True, cmvn=tmp_path / "am.mvn"), (expected + shift) * scale)


def test_paraformer_features_hold_in_a_band_that_is_nearly_empty(probe):
    """Models the silence above 4 kHz in telephone speech. Kaldi's float32 is too coarse there, so this uses float64."""
    waveform = chord(1).astype(np.float32)
    filters = audio_utils.mel_filter_bank(257, 80, 20, 8000, 16000, mel_scale="kaldi", triangularize_in_mel_space=True)
    window = audio_utils.window_function(400, "hamming", periodic=False)
    options = {"center": False, "preemphasis": 0.97, "remove_dc_offset": True, "mel_floor": np.finfo(np.float32).eps}
    frames = audio_utils.spectrogram(
        waveform * 32768, window, 400, 160, 512, power=2, mel_filters=filters, log_mel="log", **options
    )
    assert_close(probe.features(waveform, paraformer=True)[:, 240:320], frames.T[::6], 1e-4)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<AddShift> [ 1 2 ]", "Expected <Rescale>"),
        ("<AddShift> [ 1 2 ] <Rescale> [ 1 ]", "2 shifts and 1 scales"),
        ("<AddShift> [ 1,5 ] <Rescale> [ 1 ]", "not a finite number"),
        ("<AddShift> [ 1 ] <Rescale> [ 1 ]", "The file is for 1 features, but the encoder reads 560"),
    ],
)
def test_a_wrong_cmvn_file_is_rejected(probe, tmp_path, text, problem):
    (tmp_path / "am.mvn").write_text(text)
    noisy(1600).tofile(probe.floats)
    assert problem in probe.ask("features", floats=probe.floats, paraformer=True, cmvn=tmp_path / "am.mvn")["error"]


@pytest.mark.parametrize(
    ("name", "rate", "kind", "subtype", "tolerance"),
    [
        ("a.wav", 8000, "WAV", "PCM_16", 1e-3),
        ("a.WAV", 44100, "WAV", "FLOAT", 1e-3),
        ("a.flac", 22050, "FLAC", "PCM_24", 1e-3),
        ("a.mp3", 44100, "MP3", None, 0.03),
        ("a.ogg", 32000, "OGG", "VORBIS", 0.03),
        ("a.opus", 48000, "OGG", "OPUS", 0.03),
    ],
)
def test_each_format_gives_its_healthy_at_16_khz(probe, tmp_path, name, rate, kind, subtype, tolerance):
    sound = chord(2, rate)
    (tmp_path / name).write_bytes(encoded(np.stack([1.5 * sound, 0.5 * sound], axis=1), rate, kind, subtype))
    rows = [{"key": "whole", "wav": name}, {"key": "part", "wav": name, "start": 0.5, "end": 1.5}]
    (tmp_path / "list.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    clips, notices = probe.clips(tmp_path / "list.jsonl")
    assert notices == []
    assert_close(clips["whole"][1], chord(2), tolerance)
    assert len(clips["part"][1]) == 16000
    assert_close(clips["part"][1][200:-200], chord(2)[8200:23800], tolerance)
    assert probe.clips(tmp_path / name)[0]["a"][0] is None


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.wav", b"\0\0\0\x20ftypM4A " + bytes(100), "does not read m4a"),
        ("a.wav", encoded(np.array([0, np.nan]), subtype="FLOAT"), "not numbers"),
        ("a.wav", encoded(np.zeros(0)), "no samples"),
        ("a.wav", encoded(chord(2))[:30000], "cut off"),
        ("a.flac", encoded(chord(2), kind="FLAC")[:5000], "a.flac: a: The audio"),
    ],
    ids=["m4a", "nan", "empty", "cut wav", "cut flac"],
)
def test_bad_audio_is_rejected(probe, tmp_path, name, content, problem):
    (tmp_path / name).write_bytes(content)
    assert problem in probe.ask("clips", floats=probe.floats, source=tmp_path / name)["error"]


def test_a_wav_that_was_written_to_a_pipe_is_whole(probe, tmp_path):
    content = encoded(chord(1))
    for unknown in (b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f"):
        (tmp_path / "a.wav").write_bytes(content[:4] + unknown + content[8:40] + unknown + content[44:])
        assert_close(probe.clips(tmp_path / "a.wav")[0]["a"][1], chord(1))


def test_error_rates_equal_jiwer(probe):
    # Each text as written and as normalized.
    words = {
        "The": "the",
        "cat,": "cat",
        "CAT": "cat",
        "don’t": "dont",
        "well-known": "well known",
        "Straße": "strasse",
        "e\u0301te\u0301!": "été",
        "你好。": "你 好",
        "ＧＰＵ卡": "gpu 卡",
        "42": "42",
        "...": "",
    }
    draw = random.Random(1)
    for _ in range(50):
        said = [["42", *draw.choices(list(words), k=draw.randrange(9))] for _ in range(4)]
        heard = [draw.choices(list(words), k=draw.randrange(9)) for _ in said]
        answer = probe.answer(
            "error_rates", pairs=[(" ".join(a), "\t ".join(b)) for a, b in zip(said, heard, strict=True)]
        )
        plain = [[" ".join(words[word] for word in text) for text in texts] for texts in (said, heard)]
        assert answer["wer"] == pytest.approx(jiwer.wer(*plain))
        assert answer["cer"] == pytest.approx(
            jiwer.cer(*([text.replace(" ", "") for text in texts] for texts in plain))
        )
