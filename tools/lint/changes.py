"""Finds recently changed files with git."""

import math
import subprocess
from pathlib import Path

DAY = 24 * 3600


def git(root: Path, *arguments: str) -> list[str]:
    """Runs git and returns its output lines, or none if it fails."""
    result = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    return result.stdout.splitlines() if result.returncode == 0 else []


def default_base(root: Path) -> str:
    """Returns the merge base with upstream. In a fresh clone, returns the commit a day before the last one."""
    fork = git(root, "merge-base", "HEAD", "@{upstream}")
    if fork and fork != git(root, "rev-parse", "HEAD"):
        return fork[0]
    committed = git(root, "log", "-1", "--format=%ct")
    older = git(root, "rev-list", "-1", f"--min-age={int(committed[0]) - DAY}", "HEAD") if committed else []
    return older[0] if older else ""


def changed_files(files: list[Path], root: Path, base: str) -> list[Path]:
    """Returns the files that are new or changed since `base`, or all of them if there is no such commit."""
    known = set(git(root, "ls-tree", "-r", "--name-only", base)) if base else set()
    unchanged = {root / name for name in known - set(git(root, "diff", "--name-only", base, "--"))}
    return [file for file in files if file not in unchanged]


def change_times(root: Path) -> dict[Path, float]:
    """Returns each file's last commit time, or infinity if it has changed since. A clone's mtimes are meaningless."""
    times: dict[Path, float] = {}
    committed = 0.0
    for line in filter(None, git(root, "log", "--format=/%ct", "--name-only")):
        if line.startswith("/"):
            committed = float(line[1:])
        else:
            times.setdefault(root / line, committed)
    return times | {root / line: math.inf for line in git(root, "diff", "--name-only", "HEAD")}
