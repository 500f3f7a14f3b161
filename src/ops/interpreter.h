#pragma once

#include "flow/interpreter.h"
