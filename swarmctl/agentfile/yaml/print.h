#pragma once

#include <stdio.h>

#include "lib/yaml/report.h"

/* Shows the problems as a compiler would: the line, a caret and a suggestion. */
void report_print(Report *report, FILE *out);
