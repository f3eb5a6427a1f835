# shellcheck shell=bash
# swarmctl works out the candidates: a line of "WORD<tab>HELP" for each, or ":files".
_swarmctl() {
    local word
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        if [[ $word == :files ]]; then
            compopt -o default
        else
            printf -v word %q "$word"
            COMPREPLY+=("$word")
        fi
    done < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _swarmctl swarmctl
