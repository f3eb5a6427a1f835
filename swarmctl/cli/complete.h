/* `swarmctl __complete WORD…`, behind the scripts in deploy/completions. */
#pragma once

/* `words` follow "swarmctl", and the last is being typed. Prints "WORD<tab>HELP" for each candidate, or
 * ":files". It asks no engine or agent, so it never waits. */
void complete_words(int count, char **words);
