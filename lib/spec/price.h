#pragma once
#include "lib/spec/model.h"
