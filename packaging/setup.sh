# shellcheck shell=bash
# Installs what is missing and configures the build. Sourced by ./dev, in the repository's root.

export TRAINYARD_CACHE=${TRAINYARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trainyard}
export CCACHE_DIR=${CCACHE_DIR:-$TRAINYARD_CACHE/ccache}
export CCACHE_MAXSIZE=${CCACHE_MAXSIZE:-10G}

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

# timed PHASE COMMAND...: runs the command, and says how long it took. If that fails, `set -e` ends the script first.
timed() {
  local phase=$1 began=$SECONDS
  shift
  "$@"
  say "$(printf '%s took %d min %02d s' "$phase" $(((SECONDS - began) / 60)) $(((SECONDS - began) % 60)))"
}

# The entries of package lists, without comments and blank lines.
entries_of() { sed -e 's/[[:space:]]*#.*//' -e '/^$/d' "$@"; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_debian_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian, so nothing is installed. Install the equivalents of $* yourself."
    return
  fi
  local missing
  mapfile -t missing < <(comm -23 <(entries_of "$@" | sort -u) \
    <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u))
  ((${#missing[@]})) || return 0

  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    fail "Packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}"
  fi
  say "Installing with apt: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    fail "apt failed. If it knows no such package, add the suite bookworm-security to its sources."
}

# The environment is several gigabytes, so it lives in the cache, where every clone finds it.
link_venv() {
  local venv
  venv=$TRAINYARD_CACHE/venv-torch-$(sed -n 's/^torch==//p' packaging/requirements.txt)
  if [[ ! -x $venv/bin/pip ]]; then
    say "Creating a Python environment in $venv"
    /usr/bin/python3 -m venv "$venv"
  fi
  mkdir -p .deps
  [[ .deps/venv -ef $venv ]] || ln -sfnT "$venv" .deps/venv
}

# Uses the environment's real path, since pip writes it into each script and a clone's symlink may be deleted.
pip_install() { "$(readlink -f .deps/venv)/bin/python" -m pip install "$@"; }

install_wheels() {
  link_venv
  local list stamp
  for list in "$@"; do
    stamp=.deps/venv/installed-${list##*/}
    cmp -s "$list" "$stamp" && continue
    say "Installing with pip into .deps/venv: $(entries_of "$list" | xargs)"
    # The main list is a constraint, so that no test library replaces the LibTorch that the build links.
    pip_install --disable-pip-version-check --no-cache-dir \
      --requirement "$list" --constraint packaging/requirements.txt | sed '/^Requirement already satisfied/d'
    cp "$list" "$stamp"
  done
}

# Install into a folder that Python does not search. The tests load these packages by path.
install_wheels_apart() {
  local stamp=.deps/venv/installed-${1##*/}
  cmp -s "$1" "$stamp" && return
  say "Installing with pip into .deps/venv/apart: $(entries_of "$1" | xargs)"
  pip_install --disable-pip-version-check --no-cache-dir --quiet --use-pep517 --no-deps \
    --upgrade --target .deps/venv/apart --requirement "$1"
  cp "$1" "$stamp"
}

# Each program gets its own folder in the cache, linked from .deps/NAME, because their copies of ggml conflict.
install_conda_packages() {
  local client packages package prefix
  client=$(type -P micromamba mamba conda | sed -n 1p || true)
  mapfile -t packages < <(entries_of "$1")
  mkdir -p .deps
  for package in "${packages[@]}"; do
    prefix=$TRAINYARD_CACHE/$(cut -d= -f1,2 --output-delimiter=- <<<"$package")
    if [[ ! -f $prefix/installed ]]; then
      if [[ -z $client ]]; then
        say "The tests that need ${package%%=*} will be skipped. Install micromamba, mamba or conda to run them."
        continue
      fi
      say "Installing with ${client##*/} into $prefix: $package"
      rm -rf "$prefix"
      "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package"
      touch "$prefix/installed"
    fi
    ln -sfnT "$prefix" ".deps/${package%%=*}"
  done
}

set_up_for_use() {
  install_debian_packages packaging/debian-packages.txt
  [[ -n ${TRAINYARD_LIBTORCH:-} ]] || install_wheels packaging/requirements.txt
}

set_up_for_development() {
  install_debian_packages packaging/debian-packages{,-dev,-package}.txt
  install_wheels packaging/requirements.txt packaging/requirements-dev.txt
  install_wheels_apart packaging/requirements-apart.txt
  install_conda_packages packaging/conda-packages-dev.txt
}

# One job per core, but no more than fit in memory: compiling a LibTorch source takes up to 2 GiB.
job_count() {
  local cores bytes limit jobs
  cores=$(env -u OMP_NUM_THREADS nproc)
  bytes=$(($(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo) * 1024))
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  jobs=$((bytes >> 31))
  echo "${TRAINYARD_JOBS:-$((jobs < 1 ? 1 : jobs < cores ? jobs : cores))}"
}

configure() { cmake -S . -B build -G Ninja --log-level=WARNING "-DTRAINYARD_LIBTORCH=${TRAINYARD_LIBTORCH:-}"; }

# Ninja notices changed CMake files by itself, but not a change of LibTorch.
configure_if_needed() {
  if [[ ! -f build/build.ninja ]] || ! grep -qxF "TRAINYARD_LIBTORCH:PATH=${TRAINYARD_LIBTORCH:-}" build/CMakeCache.txt; then
    configure
  fi
}

build_targets() {
  configure_if_needed
  cmake --build build --parallel "$(job_count)" --target "$@"
}
