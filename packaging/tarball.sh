#!/usr/bin/env bash
# tarball.sh BUILD FOLDER: packs an installation with the libraries that it needs, so that it runs wherever it is unpacked.
set -euo pipefail

stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
name=$("$1/bin/trainyard" --version | tr ' ' -)-linux-$(uname -m)
private=$stage/$name/lib/trainyard
cmake --install "$1" --prefix "$stage/$name" --strip >/dev/null

plugins=$(qmake6 -query QT_INSTALL_PLUGINS)
install -D -m 644 -t "$private/plugins/platforms" "$plugins"/platforms/libq{xcb,offscreen}.so
install -D -m 644 -t "$private/plugins/imageformats" "$plugins"/imageformats/libq{svg,jpeg}.so
install -D -m 644 -t "$private/plugins/iconengines" "$plugins"/iconengines/libqsvgicon.so
printf '[Paths]\nPlugins = plugins\n' >"$private/qt.conf"

# glibc works only with the host's loader, and the host's graphics driver may need a newer C++ library than ours.
# CUDA's runtime comes with PyTorch.
host_libraries='/(ld-linux.*|libc|libm|libdl|librt|libpthread|libresolv|libstdc\+\+|libgcc_s|libcudart)\.so'
mapfile -t libraries < <(ldd "$private"/trainyard* "$private"/plugins/*/*.so |
  awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | grep -vE "$host_libraries" | sort -u)
install -D -m 644 -t "$private/libraries" "${libraries[@]}"

notices=$stage/$name/share/doc/trainyard/libraries
for package in $(dpkg-query --search "${libraries[@]/*\//*/}" | cut -d: -f1 | sort -u) qt6-qpa-plugins; do
  install -D -m 644 "/usr/share/doc/$package/copyright" "$notices/$package.copyright"
  dpkg-query --show --showformat '${Package} is from Debian'\''s ${source:Package} ${source:Version}\n' "$package"
done >"$stage/sources.txt"
mv "$stage/sources.txt" "$notices"

tar --create --gzip --owner=0 --group=0 --file "$2/$name.tar.gz" --directory "$stage" "$name"
