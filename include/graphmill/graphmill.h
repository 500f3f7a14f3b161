// Graphmill's C++ interface, for C++17 and later. docs/library.md is its manual.
//
// It is inline code over the C interface, so a program needs neither the library's compiler nor its C++
// library. A failure is a graphmill::Error.
#pragma once

#include <graphmill/graph.h>
#include <graphmill/model.h>
#include <graphmill/session.h>
#include <graphmill/tensor.h>
