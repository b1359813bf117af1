"""Checks formatting and runs the linters, on the named files or on every file that git does not ignore."""

import argparse
import math
import subprocess
import sys
from pathlib import Path

from changes import changed_files, default_base
from tidy import run_tidy
from units import read_units, units_covering

ROOT = Path(__file__).resolve().parents[2]
PYTHON_TOOLS = Path(sys.executable).parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="files or folders")
    parser.add_argument("--all", action="store_true", help="run clang-tidy on unchanged files too, with no time limit")
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--base", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for file in arguments.files:
        if not file.exists() or not file.resolve().is_relative_to(ROOT):
            parser.error(f"{file} is not in the project")
    return arguments


def files_under(paths: list[Path]) -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(listing, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.split("\0")
    inside = [ROOT / name for name in names if any((ROOT / name).is_relative_to(path) for path in paths)]
    return sorted(filter(Path.is_file, {*inside, *paths}))


def is_shell_script(file: Path) -> bool:
    with file.open("rb") as stream:
        first_line = stream.readline(100).rstrip()
    return file.suffix == ".sh" or (first_line.startswith(b"#!") and first_line.endswith(b"sh"))


def run_tool(command: list[str | Path], files: list[Path]) -> bool:
    return (
        not files or subprocess.run([*command, *(file.relative_to(ROOT) for file in files)], cwd=ROOT).returncode == 0
    )


def tidy(files: list[Path], arguments: argparse.Namespace) -> bool:
    if not files:
        return True
    all_units = read_units(ROOT)
    units, unreached = units_covering(files, all_units)
    for file in unreached:
        print(f"{file.relative_to(ROOT)}: no target compiles this file. Add it to one and build, or delete it.")
    seconds = math.inf
    if not arguments.all and not arguments.files:
        seconds, base = arguments.seconds, arguments.base or default_base(ROOT)
        units = units_covering(changed_files(files, ROOT, base), all_units)[0]
        print(
            f"clang-tidy: {len(units)} of {len(all_units)} sources cover what changed since {base[:7] or 'the start'}"
        )
    return run_tidy(units, ROOT, arguments.cache, arguments.jobs, seconds) and not unreached


def main() -> int:
    arguments = parse_arguments()
    files = files_under([file.resolve() for file in arguments.files] or [ROOT])
    cpp = [file for file in files if file.suffix in (".cpp", ".h")]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    passed = {
        "clang-format": run_tool(["clang-format-22", "--dry-run", "--Werror"], cpp),
        "ruff check": run_tool([PYTHON_TOOLS / "ruff", "check", "--quiet"], python),
        "ruff format": run_tool([PYTHON_TOOLS / "ruff", "format", "--quiet", "--diff"], python),
        "mypy": run_tool([PYTHON_TOOLS / "mypy", "--no-error-summary"], typed),
        "shellcheck": run_tool(["shellcheck", "--external-sources"], list(filter(is_shell_script, files))),
        "clang-tidy": tidy(cpp, arguments),
    }
    failed = [name for name, ok in passed.items() if not ok]
    print(f"Lint failed: {', '.join(failed)}." if failed else "Lint passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
