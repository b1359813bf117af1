#!/usr/bin/env bash
# Packs telephone prompts from Debian's asterisk-core-sounds-en and asterisk-core-sounds-en-wav for ../speech.yaml.
set -euo pipefail
export LC_ALL=C

here=$(dirname "$(readlink -f "$0")")
PATH=$here/../../build/bin:$PATH
trainyard=${TRAINYARD:-trainyard}
sounds=/usr/share/asterisk/sounds/en_US_f_Allison
transcripts=/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz
five_seconds=80000 # bytes, at 8 kHz and 16 bits

if [[ ! -d $sounds || ! -f $transcripts ]]; then
  echo "First run: apt-get install asterisk-core-sounds-en asterisk-core-sounds-en-wav" >&2
  exit 2
fi
if [[ ! -w $here ]]; then
  echo "This script writes to its own folder. First copy the recipes to a writable folder: cp -r ${here%/*} ." >&2
  exit 2
fi
lists=$(mktemp -d)
trap 'rm -r "$lists"' EXIT

# "KEY words" for each spoken prompt under 5 s. Duplicates are removed, so that held-out transcripts are unseen.
zcat "$transcripts" | grep -E '^[a-z0-9_-]+: [^][(<]+$' | while IFS=: read -r key words; do
  [[ -f $sounds/$key.wav ]] || continue
  (($(stat --format=%s "$sounds/$key.wav") < five_seconds)) || continue
  echo "$key $(tr -c "[:alnum:]'" ' ' <<<"${words,,}")"
done | awk '{ key = $1; $1 = "" } NF > 1 && !seen[$0]++ { print key $0 }' >"$lists/all"

awk 'NR % 7 != 0' "$lists/all" >"$lists/train"
awk 'NR % 7 == 0' "$lists/all" >"$lists/held-out"
awk 'NR % 4 == 0 && NR <= 200' "$lists/train" >"$lists/train-50"
cp "$lists/held-out" "$lists/swapped"

for name in train held-out train-50 swapped; do
  # Each swapped transcript gets the recording from half the list away.
  awk -v sounds="$sounds" -v name="$name" '{ keys[NR - 1] = $1 } END {
    for (i = 0; i < NR; i++) print keys[i], sounds "/" keys[name == "swapped" ? (i + int(NR / 2)) % NR : i] ".wav"
  }' "$lists/$name" >"$lists/wav.scp"
  "$trainyard" shard --wav-scp "$lists/wav.scp" --text "$lists/$name" --per-shard 50 --out "$here/asterisk/$name"
done
