"""Speech and image data in the layouts of the datasets library and WebDataset, their splits, and damaged files."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from audio_probe import audio_probe, chord, encoded
from materials import write_rows, write_tar
from PIL import Image, ImageOps
from product import json_lines, trainyard, trainyard_fails, write_recipe

SAID = {"a": ("one, and more", 0.5), "b": ("два", 0.6), "c": ("three", 0.7)}
SPEECH = {"task": "speech", "model.source": "preset:tiny-qwen2", "model.encoder": "preset:tiny-paraformer"}
IMAGE = {"task": "image", "model.source": "preset:alexnet"}


@pytest.fixture
def probe(tmp_path):
    with audio_probe(tmp_path) as running:
        yield running


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def write_table(path, rows, features=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        return write_rows(path, rows)
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return path
    table = pa.Table.from_pylist(rows)
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2)
    else:
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write_table(table)
    return path


def recipe_of(tmp_path, task, source, **more):
    settings = {**task, "data.train": source, "train.batch_size": 1, "schedule.warmup_steps": 0, **more}
    return write_recipe(tmp_path / "recipe.yaml", settings)


def preview(tmp_path, task, source):
    return json_lines(trainyard("preview", recipe_of(tmp_path, task, source), "--rows", 100, "--json"))


def assert_hears_all(probe, source):
    clips, notices = probe.clips(source)
    assert notices == []
    assert {key: text for key, (text, _) in clips.items()} == {key: text for key, (text, _) in SAID.items()}
    for key, (_, waveform) in clips.items():
        np.testing.assert_allclose(waveform, chord(SAID[key][1]), atol=1e-4)


COMPRESSED = {"ogg": ("OGG", "VORBIS"), "opus": ("OGG", "OPUS"), "mp3": ("MP3", None)}


def noise(ending, rate=16000, channels=1):
    return encoded(np.random.default_rng(0).uniform(-0.3, 0.3, (6 * rate, channels)), rate, *COMPRESSED[ending])


def refusal(probe, path):
    return probe.ask("clips", floats=probe.floats, source=path).get("error", "")


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 1), (48000, 2)])
@pytest.mark.parametrize("ending", COMPRESSED)
def test_a_clip_that_is_truncated_is_left_out(probe, tmp_path, ending, rate, channels):
    whole = noise(ending, rate, channels)
    for tail in (b"", b"TAG" + bytes(125)):
        clips, _ = probe.clips(put(tmp_path / f"whole.{ending}", whole + tail))
        assert len(clips["whole"][1]) == pytest.approx(6 * 16000, abs=2500)
    # Also truncates between two pages or frames, where no partial one is left.
    mark = b"OggS" if ending != "mp3" else whole[:2]
    between = whole.rindex(mark) if ending != "mp3" else whole.index(mark, len(whole) // 2)
    for kept in (len(whole) * 2 // 3, len(whole) - 1, between):
        assert "cut off" in refusal(probe, put(tmp_path / f"cut.{ending}", whole[:kept])), kept


def test_an_mp3_with_a_tag_and_no_count_of_frames_is_judged_by_its_last_frame(probe, tmp_path):
    content = b"ID3\3\0\0\0\0\1\0" + b"\xff\xfb" * 64 + noise("mp3").replace(b"Xing", bytes(4), 1)
    assert refusal(probe, put(tmp_path / "whole.mp3", content)) == ""
    assert "cut off" in refusal(probe, put(tmp_path / "cut.mp3", content[:-7]))


def test_an_ogg_with_a_page_missing_or_a_second_stream_is_left_out(probe, tmp_path):
    whole = noise("opus")
    pages = [b"OggS" + page for page in whole.split(b"OggS")[1:]]
    assert "a part is missing" in refusal(probe, put(tmp_path / "a.opus", b"".join(pages[:3] + pages[4:])))
    assert "several Ogg files" in refusal(probe, put(tmp_path / "b.opus", whole + whole))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_an_audiofolder_is_read_by_its_folder_or_its_metadata(probe, tmp_path, ending):
    for key, (_, seconds) in SAID.items():
        put(tmp_path / f"audio/clips/{key}.wav", encoded(chord(seconds)))
    rows = [{"file_name": f"clips/{key}.wav", "speaker": 3, "sentence": text} for key, (text, _) in SAID.items()]
    metadata = write_table(tmp_path / f"audio/metadata.{ending}", rows)
    assert_hears_all(probe, metadata)
    assert_hears_all(probe, metadata.parent)
    put(tmp_path / "audio/clips/a.wav", encoded(chord(1)))
    assert len(probe.clips(metadata)[0]["a"][1]) == 16000


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_a_table_holds_its_audio(probe, tmp_path, ending):
    rows = [
        {"audio": {"bytes": encoded(chord(seconds), kind="FLAC"), "path": f"{key}.flac"}, "start": 99.0, "text": text}
        for key, (text, seconds) in SAID.items()
    ]
    rows[1] |= {"audio": {"bytes": None, "path": "b.wav"}, "start": None}
    put(tmp_path / "set/data/b.wav", encoded(chord(SAID["b"][1])))
    table = write_table(tmp_path / f"set/data/train-00000.{ending}", rows, {"audio": {"_type": "Audio"}})
    assert_hears_all(probe, table)
    assert_hears_all(probe, tmp_path / "set")
    rows[2]["audio"]["bytes"] = noise("opus")[:9000]
    clips, (notice,) = probe.clips(write_table(table, rows))
    assert list(clips) == ["a", "b"] and f"{table}:3: c: The audio is cut off" in notice


def test_webdataset_names_may_have_a_word_before_their_extension(probe, tmp_path):
    audio = {key: encoded(chord(seconds)) for key, (_, seconds) in SAID.items()}
    members = {"a.audio.wav": audio["a"], "a.txt": SAID["a"][0].encode(), "a.meta.json": b"{}"}
    members |= {"b.transcript.txt": SAID["b"][0].encode(), "b.wav": audio["b"]}
    members |= {"c.audio.wav": audio["c"], "c.json": json.dumps({"text": SAID["c"][0]}).encode()}
    assert_hears_all(probe, write_tar(tmp_path / "a.tar", members))

    unclear = {"d.1.wav": audio["a"], "d.2.txt": b"x", "e.in.wav": audio["a"], "e.out.wav": audio["b"], "e.txt": b"x"}
    clips, _ = probe.clips(write_tar(tmp_path / "b.tar", unclear))
    assert {key: text for key, (text, _) in clips.items()} == {"d.1": None, "e.in": None, "e.out": None}


def speech_splits(folder, layout):
    """One clip per split, whose key names the split."""
    audio = encoded(chord(0.5))
    splits = ("train", "validation", "test")
    for split in splits:
        if layout in ("shards", "data.list"):
            folder.mkdir(exist_ok=True)
            write_tar(folder / f"{split}-000.tar", {f"{split}.wav": audio, f"{split}.txt": b"x"})
        elif layout == "parquet":
            write_table(folder / f"data/{split}-0.parquet", [{"id": split, "audio": {"bytes": audio}, "text": "x"}])
        else:
            put(folder / split / f"{split}.wav", audio)
        if layout == "metadata in each":
            write_table(folder / split / "metadata.csv", [{"file_name": f"{split}.wav", "text": "x"}])
    if layout == "one metadata":
        write_table(folder / "metadata.csv", [{"file_name": f"{split}/{split}.wav", "text": "x"} for split in splits])
    if layout == "data.list":
        (folder / "data.list").write_text("".join(f"{split}-000.tar\n" for split in splits))
    return folder


@pytest.mark.parametrize("layout", ["shards", "data.list", "parquet", "metadata in each", "one metadata"])
def test_held_out_speech_is_not_trained_on(probe, tmp_path, layout):
    clips, (notice,) = probe.clips(speech_splits(tmp_path / "set", layout))
    assert list(clips) == ["train"] and "another split" in notice


def test_a_split_is_taken_where_it_is_named(probe, tmp_path):
    shards, folders = speech_splits(tmp_path / "a", "shards"), speech_splits(tmp_path / "b", "metadata in each")
    assert list(probe.clips(shards / "*.tar")[0]) == ["train"]
    for source in (shards / "test-000.tar", shards / "test-*.tar", folders / "test", folders / "test/metadata.csv"):
        assert list(probe.clips(source)[0]) == ["test"]
    recipe = recipe_of(tmp_path, SPEECH, shards, **{"data.validation": shards})
    plan = json.loads(trainyard("check", recipe, "--json"))
    assert (plan["samples"], plan["validation_samples"]) == (1, 1)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_split_column_counts_in_any_table_that_is_not_named_for_its_split(probe, tmp_path, ending):
    put(tmp_path / "a.wav", encoded(chord(0.5)))
    rows = [{"id": split, "wav": "a.wav", "text": "x", "split": split} for split in ("train", "dev", "test")]
    assert list(probe.clips(write_table(tmp_path / f"all.{ending}", rows))[0]) == ["train"]
    assert list(probe.clips(write_table(tmp_path / f"test.{ending}", rows[2:]))[0]) == ["test"]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_lists_are_read_as_data_encoding_says(tmp_path, ending):
    put(tmp_path / "é.wav", encoded(chord(0.5)))
    text = {"csv": "wav,text\né.wav,That's €5\n", "jsonl": '\n{"wav": "é.wav", "text": "That\'s €5"}\n'}[ending]
    listed = put(tmp_path / f"list.{ending}", text.encode("cp1252"))
    message = trainyard_fails(2, "check", recipe_of(tmp_path, SPEECH, listed)).stderr
    assert f"{listed}:2: " in message and "data.encoding" in message
    plain = preview(tmp_path, SPEECH, put(tmp_path / f"plain.{ending}", text.encode()))
    (sample,) = preview(tmp_path, {**SPEECH, "data.encoding": "windows-1252"}, listed)
    assert [sample["input_ids"]] == [one["input_ids"] for one in plain]


def test_an_imagefolders_metadata_is_read_as_data_encoding_says(tmp_path):
    put(tmp_path / "set/1.png", png(1))
    put(tmp_path / "set/metadata.csv", "file_name,label\n1.png,狗\n1.png,猫\n".encode("gb18030"))
    assert "metadata.csv:2: " in trainyard_fails(2, "check", recipe_of(tmp_path, IMAGE, tmp_path / "set")).stderr
    samples = preview(tmp_path, {**IMAGE, "data.encoding": "gb18030"}, tmp_path / "set")
    assert [sample["class"] for sample in samples] == ["狗", "猫"]


def test_linked_subfolders_are_followed(probe, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/more").symlink_to(speech_splits(tmp_path / "elsewhere", "shards"))
    for name, target in (("again", "elsewhere"), ("loop", "set"), ("up", ".")):
        (tmp_path / "set" / name).symlink_to(tmp_path / target)
    assert [key for key, *_ in probe.answer("clips", source=tmp_path / "set")["clips"]] == ["train"]
    put(tmp_path / "far/1.png", png(1))
    for name in ("cat", "dog"):
        put(tmp_path / f"images/{name}/0.png", png(0))
    (tmp_path / "images/dog/more").symlink_to(tmp_path / "far")
    assert shades(tmp_path, tmp_path / "images") == [("cat", 0), ("dog", 0), ("dog", 1)]


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(shade):
    return saved(Image.new("L", (28, 28), shade), "PNG")


def shades(tmp_path, source):
    return [(sample["class"], sample["pixels"][0]) for sample in preview(tmp_path, IMAGE, source)]


def test_images_are_rotated_by_exif_as_in_pillow(tmp_path):
    blocks = np.random.default_rng(0).integers(0, 256, (3, 5), np.uint8)
    image = Image.fromarray(blocks.repeat(16, 0).repeat(16, 1))
    count = 0
    for orientation in range(10):
        stored = [saved(image, "JPEG", xmp=f'<x tiff:Orientation="{orientation}"/>'.encode())]
        for order in "<>":
            exif = Image.Exif()
            exif.endian = order
            exif[0x10F], exif[0x112] = "Maker", orientation
            stored += [saved(image, kind, exif=exif) for kind in ("JPEG", "PNG")]
        for content in stored:
            count += 1
            put(tmp_path / f"set/stored/{count:02}.jpg", content)
            upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
            put(tmp_path / f"set/upright/{count:02}.png", saved(Image.fromarray(np.asarray(upright)), "PNG"))
    pixels = np.array([sample["pixels"] for sample in preview(tmp_path, IMAGE, tmp_path / "set")])
    assert len(pixels) == 2 * count and len(np.unique(pixels[count:] // 64, axis=0)) >= 8
    # Two JPEG decoders may round differently.
    np.testing.assert_allclose(pixels[:count], pixels[count:], atol=2)


LABELLED = [("dog", 10), ("cat", 20), ("dog", 30)]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_an_imagefolder_is_read_by_its_folder_or_its_metadata(tmp_path, ending):
    for shade in (10, 20, 30, 40):
        put(tmp_path / f"set/{shade}.png", png(shade))
    rows = [{"file_name": f"{shade}.png", "label": name, "split": "train"} for name, shade in LABELLED]
    rows.append({"file_name": "40.png", "label": "cat", "split": "test"})
    metadata = write_table(tmp_path / f"set/metadata.{ending}", rows)
    assert shades(tmp_path, metadata) == shades(tmp_path, metadata.parent) == LABELLED
    assert [sample["label"] for sample in preview(tmp_path, IMAGE, metadata)] == [1, 0, 1]


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_a_table_holds_its_images_and_names_its_classes(tmp_path, ending):
    names = ["dog", "unused", "cat"]
    features = {"image": {"_type": "Image"}, "species": {"names": names, "_type": "ClassLabel"}}
    rows = [{"image": {"bytes": png(shade), "path": None}, "species": names.index(name)} for name, shade in LABELLED]
    table = write_table(tmp_path / f"set/data/train-00000.{ending}", rows, features)
    withheld = write_table(tmp_path / f"set/data/test-00000.{ending}", [{**rows[0], "species": -1}], features)
    assert shades(tmp_path, table) == shades(tmp_path, tmp_path / "set") == LABELLED
    assert [sample["label"] for sample in preview(tmp_path, IMAGE, table)] == [0, 2, 0]
    message = trainyard_fails(2, "check", recipe_of(tmp_path, IMAGE, withheld)).stderr
    assert f'{withheld}:1: The row has no "label"' in message


@pytest.mark.parametrize(
    ("trained", "held_out"),
    [
        (["train/cat", "train/test_tube"], ["test", "val/cat"]),
        (["seg_train/cat", "seg_train/test_tube"], ["seg_test/cat"]),
        (["cat/train", "test_tube/train"], ["cat/test", "test_tube/dev"]),
        (["cat", "test_tube"], ["validation/cat"]),
    ],
)
def test_held_out_images_are_not_trained_on(tmp_path, trained, held_out):
    for folder in trained + held_out:
        put(tmp_path / "set" / folder / "test.png", png(200 * (folder in held_out)))
    assert shades(tmp_path, tmp_path / "set") == [("cat", 0), ("test_tube", 0)]


def test_a_folder_that_could_be_a_class_or_a_split_is_rejected(tmp_path):
    for folder in ("cat", "dog", "test"):
        put(tmp_path / "set" / folder / "1.png", png(0))
    assert (
        "a class or a held-out split"
        in trainyard_fails(2, "check", recipe_of(tmp_path, IMAGE, tmp_path / "set")).stderr
    )


def test_a_glob_leaves_out_mnists_test_files(tmp_path):
    for split, shade in (("train", 1), ("t10k", 2)):
        put(tmp_path / f"{split}-images-idx3-ubyte", b"\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\1" + bytes([shade] * 2))
        put(tmp_path / f"{split}-labels-idx1-ubyte", b"\0\0\x08\1\0\0\0\2\0\1")
    assert shades(tmp_path, tmp_path / "*-images-*") == [("0", 1), ("1", 1)]
    assert shades(tmp_path, tmp_path / "t10k-images-idx3-ubyte") == [("0", 2), ("1", 2)]
