#include "ops/data/saved.h"

#include <farmhash.h>

#include <algorithm>
#include <unordered_map>

#include "ops/data/archive.h"

namespace graphmill::data {
namespace {

// Pieces nest as their datasets do, and are freed by recursion.
constexpr int deepest_piece = 8192;

using PieceNumbers = std::unordered_map<std::uint64_t, int64_t>;

// Each comes after its parts.
void list_pieces(const Piece& piece, PieceNumbers& numbers, std::vector<const Piece*>& listed) {
  if (numbers.contains(piece.hash)) return;
  for (const Saved& part : piece.parts) list_pieces(*part, numbers, listed);
  numbers[piece.hash] = std::ssize(listed);
  listed.push_back(&piece);
}

void write_pieces(const Piece& root, Archive& archive) {
  PieceNumbers numbers;
  std::vector<const Piece*> listed;
  list_pieces(root, numbers, listed);
  archive.length(listed.size());
  for (const Piece* piece : listed) {
    std::string bytes = piece->bytes;
    archive.text(bytes);
    archive.holds(piece->is_inherited);
    archive.length(piece->parts.size());
    for (const Saved& part : piece->parts) archive.count(numbers.at(part->hash));
  }
}

Saved read_pieces(Archive& archive) {
  std::vector<Saved> listed;
  for (size_t left = archive.length(0); left > 0; --left) {
    Piece piece;
    archive.text(piece.bytes);
    piece.is_inherited = archive.holds(false);
    piece.parts.resize(archive.length(0));
    for (Saved& part : piece.parts) {
      int64_t number = 0;
      archive.count(number, std::ssize(listed) - 1);
      part = listed[number];
    }
    listed.push_back(Piece::make(std::move(piece)));
    archive.require(listed.back()->depth <= deepest_piece);
  }
  archive.require(!listed.empty());
  return listed.back();
}

}  // namespace

Saved Piece::make(Piece piece) {
  piece.hash = util::Fingerprint64(piece.bytes);
  for (const Saved& part : piece.parts) {
    piece.hash = util::Fingerprint(util::Uint128(piece.hash, part->hash));
    piece.is_lost = piece.is_lost || part->is_lost;
    piece.is_inherited = piece.is_inherited || part->is_inherited;
    piece.depth = std::max(piece.depth, part->depth + 1);
  }
  return std::make_shared<Piece>(std::move(piece));
}

void transfer_whole(Saved& root, Archive& archive) {
  if (archive.holds(root && root->is_lost)) {
    root = Piece::make({.is_lost = true});
  } else if (archive.is_restoring()) {
    root = read_pieces(archive);
  } else {
    write_pieces(*root, archive);
  }
}

}  // namespace graphmill::data
