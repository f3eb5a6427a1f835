#pragma once

#include "agentd/front/tasks/dispatch.h"
