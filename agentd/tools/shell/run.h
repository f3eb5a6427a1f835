#pragma once

#include "agentd/toolhost/run_program.h"
