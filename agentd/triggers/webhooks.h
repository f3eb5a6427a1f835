#pragma once

#include "agentd/front/webhooks.h"
