#compdef swarmctl
# swarmctl works out the candidates: a line of "WORD<tab>HELP" for each, or ":files".
local -a lines
lines=(${(f)"$(${(Q)words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
if [[ $lines[1] == :files ]]; then
    compset -P '--*='
    _files
else
    lines=(${${${lines//:/\\:}%$'\t'}/$'\t'/:})
    _describe swarmctl lines
fi
