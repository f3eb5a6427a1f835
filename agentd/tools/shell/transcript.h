#pragma once

#include "agentd/toolhost/transcript.h"
