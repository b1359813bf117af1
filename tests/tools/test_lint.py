"""The lint driver on a small project of its own, with the real clang-tidy."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import pytest
from changes import changed_files, default_base
from tidy import run_tidy
from units import read_units, units_covering

pytestmark = pytest.mark.skipif(not shutil.which("clang-tidy-22"), reason="./dev lint installs clang-tidy")

CLEAN_HEADER = "#pragma once\ninline int* nothing() { return nullptr; }\n"
FAULTY_HEADER = CLEAN_HEADER.replace("nullptr", "0")


def make_project(root, flags=""):
    """Mimics the build's layout: headers behind a symlink, and a GCC precompiled header in the command."""
    (root / "part").mkdir(parents=True)
    (root / "build/include/part").mkdir(parents=True)
    (root / "build/include/part/part").symlink_to(root / "part")
    shutil.copy(Path(__file__).parents[2] / ".clang-tidy", root)
    (root / "part/inner.h").write_text(CLEAN_HEADER)
    (root / "part/outer.h").write_text('#pragma once\n#include "part/inner.h"\n')
    source = root / "part/user.cpp"
    source.write_text('#include "part/outer.h"\n#include "user.moc"\n')
    command = f"c++ -I{root}/build/include/part -std=c++20 {flags} -include {root}/build/pch.hxx -o user.o -c {source}"
    (root / "build/compile_commands.json").write_text(json.dumps([{"file": str(source), "command": command}]))
    return root


@pytest.fixture
def tidy(tmp_path, capsys):
    def run(root, seconds=math.inf):
        passed = run_tidy(list(read_units(root).values()), root, tmp_path / "cache", jobs=1, seconds=seconds)
        return passed, capsys.readouterr().out

    return run


def test_a_clean_result_serves_another_clone(tidy, tmp_path):
    assert "0 known clean, 1 clean" in tidy(make_project(tmp_path / "first"))[1]
    assert "1 known clean, 0 clean" in tidy(make_project(tmp_path / "second"))[1]


def test_other_flags_or_checks_make_a_clean_result_stale(tidy, tmp_path):
    root = make_project(tmp_path / "first")
    tidy(root)
    assert "0 known clean" in tidy(make_project(tmp_path / "second", "-DOTHER"))[1]
    (root / "part/.clang-tidy").write_text("InheritParentConfig: true\n")
    assert "0 known clean" in tidy(root)[1]


def test_a_finding_in_an_indirect_header_fails_every_time(tidy, tmp_path):
    root = make_project(tmp_path / "project")
    assert tidy(root)[0]
    (root / "part/inner.h").write_text(FAULTY_HEADER)
    for _ in range(2):
        passed, output = tidy(root)
        assert not passed
        assert f"{root}/part/inner.h:2:" in output


def test_units_beyond_the_budget_are_named_and_stay_unchecked(tidy, tmp_path):
    root = make_project(tmp_path / "project")
    assert "part/user.cpp: not reached" in tidy(root, seconds=0)[1]
    assert "0 known clean, 1 clean" in tidy(root)[1]


def test_files_that_nothing_compiles_are_reported(tmp_path):
    root = make_project(tmp_path / "project")
    strays = [root / "part/stray.cpp", root / "part/stray.h"]
    units, unreached = units_covering([root / "part/inner.h", *strays], read_units(root))
    assert [unit.source for unit in units] == [root / "part/user.cpp"]
    assert unreached == strays


def test_what_changed_is_found_on_a_branch_and_in_a_fresh_clone(tmp_path, monkeypatch):
    def commit(root, name, day):
        (root / name).write_text(str(day))
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2024-01-{day:02}T12:00:00Z")
        for command in (["add", name], ["-c", "user.name=CI", "-c", "user.email=ci@localhost", "commit", "-m", name]):
            subprocess.run(["git", *command], cwd=root, check=True, capture_output=True)

    def changed(root):
        return [file.name for file in changed_files(sorted(root.glob("*.cpp")), root, default_base(root))]

    origin, clone = tmp_path / "origin", tmp_path / "clone"
    subprocess.run(["git", "init", "--quiet", origin], check=True)
    commit(origin, "old.cpp", 1)
    assert changed(origin) == ["old.cpp"]
    commit(origin, "one.cpp", 5)
    commit(origin, "two.cpp", 5)
    subprocess.run(["git", "clone", "--quiet", origin, clone], check=True)
    assert changed(clone) == ["one.cpp", "two.cpp"]
    commit(clone, "old.cpp", 5)
    (clone / "untracked.cpp").touch()
    assert changed(clone) == ["old.cpp", "untracked.cpp"]
