#!/bin/sh
set -eu
echo "# Review packet"
for part in defect-analysis sop-match recommended-steps; do
    echo
    cat "$1/$part.md"
done
printf '\n## Decision\n\nFor the quality engineer: [ ] accept  [ ] reject\n'
