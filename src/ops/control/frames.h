#pragma once

#include "flow/frames.h"
