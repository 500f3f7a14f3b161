// The pieces of a position. Marks share them, so a value that many marks need is held and written once.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace graphmill::data {

class Archive;
struct Piece;

using Saved = std::shared_ptr<const Piece>;

struct Piece {
  // Works out the fields that follow from the parts.
  static Saved make(Piece piece);

  std::string bytes;
  std::vector<Saved> parts;
  // It, or a part, stands for a value that there was no room to keep.
  bool is_lost = false;
  // It, or a part, has elements that came from a position of version 1.
  bool is_inherited = false;
  // Of the bytes and the parts.
  std::uint64_t hash = 0;
  int depth = 0;
};

// Writes or reads a piece with all below it.
void transfer_whole(Saved& root, Archive& archive);

}  // namespace graphmill::data
