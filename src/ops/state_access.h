#pragma once

#include "flow/state_access.h"
