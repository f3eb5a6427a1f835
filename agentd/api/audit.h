#pragma once
#include "agentd/api/caller.h"
#include "agentd/audit/audit.h"
