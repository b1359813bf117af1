"""Translation units as clang-tidy needs them, read from the GCC build's compile database."""

import hashlib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

QUOTED_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]
    headers: frozenset[Path]  # the project's headers, included directly or not

    def key(self, root: Path, tool: str) -> str:
        """A hash of everything that affects clang-tidy's result, identical in every clone."""
        files = sorted({self.source, *self.headers})
        configs = {folder / ".clang-tidy" for file in files for folder in file.parents if folder.is_relative_to(root)}
        parts = [tool, *(flag.replace(str(root), "") for flag in self.flags)]
        for file in files + sorted(filter(Path.exists, configs)):
            parts += [str(file.relative_to(root)), hashlib.sha256(file.read_bytes()).hexdigest()]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def clang_flags(command: str) -> tuple[str, ...]:
    """The command's flags, without its files and GCC's precompiled header, which Clang cannot read."""
    flags = []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-o", "-c", "-include"):
            next(words)
        elif word not in ("-Winvalid-pch", "-Werror"):
            flags.append(word)
    return tuple(flags)


def project_headers(source: Path, flags: tuple[str, ...], root: Path) -> frozenset[Path]:
    """Follows quoted includes. It ignores #if, so it may list too many but never too few."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    found: set[Path] = set()
    waiting = [source]
    while waiting:
        file = waiting.pop()
        for name in QUOTED_INCLUDE.findall(file.read_text()):
            candidates = (folder / name for folder in [file.parent, *folders])
            header = next((path.resolve() for path in candidates if path.is_file()), None)
            if header and header.is_relative_to(root) and header.suffix != ".moc" and header not in found:
                found.add(header)
                waiting.append(header)
    return frozenset(found)


def read_units(root: Path) -> dict[Path, Unit]:
    """The project's own sources; generated ones are left out."""
    build = root / "build"
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_file() and not source.is_relative_to(build.resolve()):
            flags = clang_flags(entry["command"])
            units[source] = Unit(source, flags, project_headers(source, flags, root))
    return units


def units_covering(files: list[Path], units: dict[Path, Unit]) -> tuple[list[Unit], list[Path]]:
    """Returns the units that cover these sources and headers, and the files that no unit includes."""
    chosen = [units[file] for file in files if file in units]
    unreached = []
    for file in files:
        if file in units or any(file in unit.headers for unit in chosen):
            continue
        users = [unit for unit in units.values() if file in unit.headers]
        if users:
            chosen.append(min(users, key=lambda unit: (unit.source.stem != file.stem, len(unit.headers))))
        else:
            unreached.append(file)
    return chosen, unreached
