"""The .deb and the tarball that `./dev package` makes."""

import re

import pytest
from product import PROGRAMS, execute

pytestmark = pytest.mark.slow

ROOT = PROGRAMS.parents[1]
# The libraries that docs/install.md requires of the host, and those that come with PyTorch and pyarrow.
NOT_OURS = r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|torch\w*|c10\w*|cudart|arrow\w*|parquet)\.so.*"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    execute(ROOT / "packaging/packages.sh", PROGRAMS.parent, folder)
    return folder


def test_the_tarball_brings_every_library_and_trains_wherever_it_lies(packages, tmp_path, monkeypatch):
    (tarball,) = packages.glob("*.tar.gz")
    execute("tar", "xf", tarball, "-C", tmp_path)
    prefix = next(tmp_path.iterdir()).rename(tmp_path / "my tools")
    private = prefix / "lib/trainyard"

    binaries = [*private.glob("trainyard*"), *private.glob("plugins/*/*"), *private.glob("libraries/*")]
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", execute("readelf", "-d", *binaries)))
    missing = needed - {library.name for library in private.glob("libraries/*")}
    assert "libQt6Widgets.so.6" in needed and [name for name in missing if not re.fullmatch(NOT_OURS, name)] == []

    monkeypatch.setenv("TRAINYARD_LIBTORCH", str(PROGRAMS / "torch"))
    recipe = prefix / "share/trainyard/configs/tiny-pretrain.yaml"
    execute(prefix / "bin/trainyard", "train", recipe, "train.max_steps=2", f"output={tmp_path}/run")


def test_the_deb_has_the_programs_for_everyone_and_depends_on_qt_but_not_on_cuda(packages, tmp_path):
    (deb,) = packages.glob("*.deb")
    depends = execute("dpkg-deb", "--field", deb, "Depends")
    assert "libqt6widgets6" in depends and not re.search("cuda|nvidia|torch", depends)

    execute("dpkg-deb", "--extract", deb, tmp_path)
    for program in ("trainyard", "trainyard-engine", "trainyard-gui"):
        assert execute(tmp_path / "usr/bin" / program, "--version").startswith(program)
    assert [path for path in (tmp_path / "usr").rglob("*") if path.stat().st_mode & 0o006 != 0o004] == []
