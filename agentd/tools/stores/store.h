/* Old */
#pragma once

#include "agentd/tools/stores/item_list.h"

#define store_serve_start(request, then) item_list_serve_start(store_current(), request, then)
