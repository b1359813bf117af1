#!/usr/bin/env bash
# pack.sh PROGRAMS BUNDLE: packs the command line, the engine and the GPU checks and benchmarks for a machine with its own PyTorch.
set -euo pipefail

programs=$1
bundle=$2
limit_mib=64

# The paths of the shared libraries that these files load, directly or not.
libraries_of() { ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u; }

rm -rf "${bundle:?}"/{bin,lib}
mkdir -p "$bundle"/{bin,lib}
install --strip "$programs/trainyard" "$programs/trainyard-engine"{,.so} "$bundle/bin"
rm -f "$bundle"/*.py
install "$(dirname "$0")"/*.py "$(dirname "$0")/../../tests/bench/gpu_peer.py" "$bundle"

# The host has LibTorch and all that it loads. glibc's parts work only with the host's own loader.
mapfile -t needed < <(libraries_of "$bundle"/bin/*)
torch=("$programs"/torch/lib/libtorch_{cpu,cuda}.so)
on_host=$({ printf '%s\n' "${torch[@]}" libresolv.so.2 && libraries_of "${torch[@]}"; } | sed 's|.*/||')
for library in "${needed[@]}"; do
  grep -qxF "${library##*/}" <<<"$on_host" || cp --dereference "$library" "$bundle/lib"
done
# Compress the libraries. Half of their size is ICU's data, a dependency of libarchive.
tar --create --gzip --remove-files --file "$bundle/lib.tar.gz" --directory "$bundle" lib

size_mib=$(du --summarize --apparent-size --block-size=1M "$bundle" | cut -f1)
if ((size_mib >= limit_mib)); then
  echo "$bundle takes $size_mib MiB, and should stay under $limit_mib." >&2
  exit 1
fi
echo "Packed $bundle ($size_mib MiB). On a machine with a GPU and PyTorch, run: python3 $bundle/run.py"
echo "To rehearse here: ./dev sim h100:2 .deps/venv/bin/python $bundle/run.py"
