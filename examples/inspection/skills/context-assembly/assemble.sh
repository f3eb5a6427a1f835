#!/bin/sh
set -eu
cat "$1/defect-analysis.md"
echo
cat "$1/sop-match.md"
