#!/bin/sh
set -eu
defect=$(sed -n 's/^- Defect type: //p' "$1")
sop=$(grep -lixF "Covers: $defect" "$(dirname "$0")"/sops/*.md | head -n 1)
[ -n "$sop" ] || { echo "no procedure covers \"$defect\"" >&2; exit 1; }
cat "$sop"
