// The leaf loop behind every matrix product and convolution: some rows times one panel of packed columns.
#pragma once

#include <span>

#include "engines/vector/matrix/destination.h"

namespace graphmill::vector {

// Rows in one register tile, on every instruction set. Each takes a general register for its address.
constexpr int64_t tile_rows = 6;

// The left side of a product. A row is `taps` runs of `depth` values, and is never packed.
struct LeftRows {
  int64_t count = 0;
  int64_t depth = 0;
  // Without a table there is one tap, and row r starts at data + r * stride + offset.
  const float* data = nullptr;
  int64_t stride = 0;
  // With one, tap t of row r starts at table[t * count + r] + offset.
  const float* const* table = nullptr;
  int64_t taps = 1;
  int64_t offset = 0;
  // What later rows will read. It is fetched during the last panel, which has no weights left to fetch.
  std::span<const float> upcoming;
};

// One row for each value of a left row, `columns` wide and padded with zeros to whole vectors.
struct Panel {
  const float* data = nullptr;
  int64_t columns = 0;
  // The values that the caller will want next. They are fetched bit by bit while this panel is in use.
  const float* upcoming = nullptr;
  int64_t upcoming_count = 0;
};

// The leaf for one instruction set. A sum's order depends on neither its row nor the number of rows.
struct PanelMatmul {
  int64_t lanes;
  int64_t panel_width;
  void (*multiply)(const LeftRows& left, const Panel& panel, const Destination& destination);
  // How many panels a single row reads side by side.
  int64_t grouped_panels;
};

PanelMatmul best_panel_matmul();

}  // namespace graphmill::vector
