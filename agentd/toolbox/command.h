#pragma once

#include "lib/shell/commands.h"
