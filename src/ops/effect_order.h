#pragma once

#include "flow/effect_order.h"
