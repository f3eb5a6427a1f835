#!/bin/sh
set -eu
awk -F, '
    { sub(/\r$/, "") }
    NR > 1 && $3 != "" && $3 != "none" {
        total++
        boards[$3] = boards[$3] (count[$3]++ ? ", " : "") $1 " at " $2
        if (count[$3] > count[main]) main = $3
    }
    END {
        if (!total) { print "the results hold no defect" > "/dev/stderr"; exit 1 }
        print "## Defect analysis\n"
        print "- Defect type: " main
        print "- Evidence: " boards[main]
        print "- Confidence: " count[main] " of " total " defects"
    }' "$1"
