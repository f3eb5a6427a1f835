# swarmctl works out the candidates: a line of "WORD<tab>HELP" for each, or ":files".
function __swarmctl_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l lines (command $words[1] __complete $words[2..] "$word" 2>/dev/null)
    if test "$lines[1]" = :files
        __fish_complete_path "$word"
    else
        string join \n -- $lines
    end
end
complete --command swarmctl --no-files --arguments '(__swarmctl_complete)'
