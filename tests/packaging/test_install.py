"""An installed Trainyard: outside its build folder, with its own HOME and a PyTorch that it must find."""

import gzip
import json
import os
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import jsonschema
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from product import PROGRAMS, attempt, execute, on_terminal

pytestmark = pytest.mark.slow

TORCH = (PROGRAMS / "torch").resolve()
VERSION = torch.__version__.partition("+")[0]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    execute("cmake", "--install", PROGRAMS.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(autouse=True)
def home(prefix, tmp_path, monkeypatch):
    for name in [name for name in os.environ if re.match("XDG_|TRAINYARD_|VIRTUAL_ENV|CONDA_|PIP_|DISPLAY", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{prefix}/bin:/usr/bin:/bin")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def no_pytorch():
    if attempt("trainyard", "setup").returncode == 0:
        pytest.skip("the system's own Python has a PyTorch that suits")


@pytest.fixture
def train(prefix):
    return ("trainyard", "train", prefix / "share/trainyard/configs/tiny-pretrain.yaml", "train.max_steps=2")


def refusal(*command):
    result = attempt(*command)
    assert result.returncode == 2, result.stderr
    return result.stderr


def write_torch(folder, version_file, text):
    (folder / "lib").mkdir(parents=True)
    (folder / "lib" / "libtorch_cpu.so").write_text("cut short")
    (folder / version_file).write_text(text)
    return folder


def commands(*words):
    text = execute("trainyard", *words, "--help")
    listed = re.search(r"^Subcommands:\n(.*?)\n\n", text, re.S | re.M)
    yield words, text
    for name in re.findall(r"^  (\w+) ", listed[1], re.M) if listed else ():
        yield from commands(*words, name)


def test_with_an_active_environment_it_trains_on_parquet_and_exports(home, prefix, train, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    pq.write_table(pa.table({"text": ["The train leaves the yard. " * 20]}), home / "rows.parquet")

    execute(*train, "data.train=rows.parquet")
    execute("trainyard", "export", "runs/tiny-pretrain", "--format", "hf", "--out", "model")

    assert (home / "model" / "model.safetensors").exists()
    assert (home / ".cache/trainyard/data").is_dir() and (home / ".local/state/trainyard/runs").is_dir()
    for binary in (*(prefix / "lib/trainyard").glob("trainyard*"), *PROGRAMS.glob("trainyard*")):
        assert re.findall(r"PATH\).*\[(.*)\]", execute("readelf", "-d", binary)) == ["$ORIGIN/libraries"]


def test_without_pytorch_nothing_starts_and_the_fix_is_named(home, train, no_pytorch):
    for command in (train, ("trainyard", "generate", "x", "Hello"), ("trainyard-engine", "train", train[2])):
        assert re.search(
            f"needs PyTorch {VERSION} for CUDA 13, but found none. Run `trainyard setup`", refusal(*command)
        )
    assert "setup --fetch" in refusal("trainyard", "setup")
    assert "Nothing was fetched" in on_terminal("trainyard", "setup", typed="n\n")
    assert not (home / "runs").exists() and not list(home.glob(".cache/trainyard/venv*"))


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("version.py", "__version__ = '2.1.1+cu130'\ncuda: Optional[str] = '13.0'\n", "2.1.1 for CUDA 13"),
        ("version.py", f"__version__ = '{VERSION}'\r\ncuda = '12.8'\r\n", f"{VERSION} for CUDA 12"),
        ("build-version", f"{VERSION}+cpu", f"{VERSION} without CUDA"),
        ("build-version", "\0" * 100_000, "of an unknown version"),
    ],
    ids=["older", "other-cuda", "no-cuda", "garbage"],
)
def test_a_pytorch_that_is_incompatible_is_named_and_skipped(home, train, monkeypatch, no_pytorch, file, text, name):
    other = write_torch(home / ".venv/lib/python3.12/site-packages/torch", file, text)
    assert f"{other} is PyTorch {name}" in refusal(*train)
    assert f"This is PyTorch {name}" in refusal("trainyard", "setup", "--use", home / ".venv")

    (home / "libtorch").symlink_to(TORCH)
    assert str(TORCH) in execute("trainyard", "setup")
    monkeypatch.setenv("TRAINYARD_LIBTORCH", str(other))
    assert "Correct TRAINYARD_LIBTORCH" in refusal(*train)


def test_the_pytorch_of_a_conda_environment_that_is_not_active_is_found(home, no_pytorch):
    (home / ".conda").mkdir()
    (home / ".conda/environments.txt").write_text(f"{home}/removed\r\n{sys.prefix} \r\n")
    assert str(TORCH) in execute("trainyard", "setup")


def test_a_damaged_pytorch_gets_a_plain_message_and_does_not_replace_a_good_choice(home, train):
    damaged = write_torch(home / "damaged", "build-version", f"{VERSION}+cu130\n")
    execute("trainyard", "setup", "--use", sys.prefix)

    assert "is incomplete" in refusal("trainyard", "setup", "--use", damaged)
    assert str(TORCH) in execute("trainyard", "setup")
    execute(*train)


def test_a_run_that_meets_a_damaged_pytorch_fails_at_once_and_resumes_with_a_good_one(home, train, monkeypatch):
    monkeypatch.setenv("TRAINYARD_LIBTORCH", str(write_torch(home / "damaged", "build-version", f"{VERSION}+cu130")))
    message = attempt(*train).stderr
    assert "is incomplete" in message and "restart" not in message

    monkeypatch.setenv("TRAINYARD_LIBTORCH", str(TORCH))
    execute("trainyard", "resume", "runs/tiny-pretrain")


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_fetch_that_failed_can_be_repeated_and_its_result_is_tried(home, monkeypatch, no_pytorch):
    if shutil.disk_usage(home).free < 8e9:
        pytest.skip("setup refuses a disk this full")
    failed = attempt("trainyard", "setup", "--fetch")
    assert failed.returncode == 1 and "pip could not fetch the packages" in failed.stderr

    # The real wheels are gigabytes. These fakes have the same names, and libraries that cannot be loaded.
    files = {"torch/lib/libtorch_cpu.so": "", "torch/version.py": f"__version__ = '{VERSION}+cu130'"}
    write_wheel(home, "torch", VERSION, files)
    write_wheel(home, "pyarrow", pa.__version__, {"pyarrow/__init__.py": ""})
    monkeypatch.setenv("PIP_FIND_LINKS", str(home))
    assert "is incomplete" in on_terminal("trainyard", "setup", typed="\n")

    (fetched,) = home.glob(".cache/trainyard/venv*/lib/python3*/site-packages/torch")
    assert (fetched.parent / "pyarrow").is_dir()
    shutil.rmtree(fetched)
    fetched.symlink_to(TORCH)
    assert str(TORCH) in execute("trainyard", "setup")


def test_every_command_has_examples_that_it_understands_and_a_place_in_the_man_page(prefix):
    page = execute("man", "--warnings", "-l", prefix / "share/man/man1/trainyard.1.gz")
    assert str(PROGRAMS).encode() not in gzip.decompress((prefix / "share/man/man1/trainyard.1.gz").read_bytes())
    listed = dict(commands())
    assert len(listed) > 35
    for words, text in listed.items():
        examples = re.findall(r"^  (trainyard .*)", text.partition("Examples:")[2].replace("\\\n", ""), re.M)
        assert examples and all(example.split()[1 : len(words) + 1] == list(words) for example in examples), words
        assert " ".join(("trainyard", *words)) in page
        for example in examples:
            if example.split()[1] != "doctor":
                result = attempt(*shlex.split(example))
                assert result.returncode in (0, 1, 2), example
                assert not re.search(r"See .*--help|Unknown option", result.stderr), example


def test_every_program_says_its_version_and_the_window_that_it_has_no_display():
    (version,) = {execute(f"trainyard{name}", "--version").split()[1] for name in ("", "-engine", "-gui")}
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert "There is no display" in refusal("trainyard", "gui")


def test_colour_is_for_terminals_that_want_it(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[31merror:" in on_terminal("trainyard", "status", "nothing")
    assert "\x1b" not in refusal("trainyard", "status", "nothing")
    monkeypatch.setenv("NO_COLOR", "1")
    assert on_terminal("trainyard", "status", "nothing").startswith("error:")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("check", ["check", "checkpoints"]),
        ("queue re", ["remove"]),
        ("queue add run --in", ["--into"]),
        ("export run --format g", ["gguf"]),
        ("train a.yaml optimizer.be", ["optimizer.betas="]),
        ("train op", []),
    ],
)
def test_the_shell_completes(prefix, line, expected):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _trainyard trainyard "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/trainyard"
    assert execute("bash", "-c", script, "bash", completion, "trainyard", *line.split()).split() == expected


def test_the_desktop_files_are_valid_and_the_schema_accepts_every_shipped_recipe(prefix):
    (entry,) = (prefix / "share/applications").iterdir()
    assert execute("desktop-file-validate", entry) == ""
    (icon,) = (prefix / "share/icons").rglob("*.svg")
    assert f"Icon={icon.stem}\n" in entry.read_text()
    execute("appstreamcli", "validate", "--no-net", *(prefix / "share/metainfo").iterdir())

    schema = json.loads((prefix / "share/trainyard/recipe.schema.json").read_text())
    recipes = list(Path(prefix, "lib/trainyard/configs").rglob("*.yaml"))
    assert len(recipes) == len(list((PROGRAMS / "configs").rglob("*.yaml"))) > 10
    for recipe in recipes:
        # This library reads YAML 1.1, where 2e-4 is a string.
        jsonschema.validate(yaml.safe_load(re.sub(r"\b(\d)e-", r"\1.0e-", recipe.read_text())), schema)
