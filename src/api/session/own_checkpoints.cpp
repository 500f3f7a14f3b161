#include "api/session/own_checkpoints.h"

#include <filesystem>

#include "base/error.h"
#include "io/checkpoint_writer.h"

namespace graphmill {
namespace {

// The same for every spelling of the prefix.
std::string place_of(const std::string& prefix) {
  std::error_code unreadable;
  const std::filesystem::path path = std::filesystem::absolute(prefix, unreadable);
  return std::filesystem::weakly_canonical(path.parent_path(), unreadable) / path.filename();
}

}  // namespace

void OwnCheckpoints::add(const std::string& prefix, const CheckpointIndex& index) {
  fingerprints_[place_of(prefix)].insert(fingerprint_of(index));
}

void OwnCheckpoints::set(const std::string& prefix, const CheckpointIndex& index) {
  fingerprints_[place_of(prefix)] = {fingerprint_of(index)};
}

bool OwnCheckpoints::may_replace(const std::string& prefix) const {
  if (!Checkpoint::exists(prefix)) return true;
  const auto known = fingerprints_.find(place_of(prefix));
  try {
    return known != fingerprints_.end() && known->second.contains(fingerprint_of(Checkpoint(prefix).index()));
  } catch (const Error&) {
    // What cannot be read is nobody's work, and the prefix is the session's own.
    return true;
  }
}

}  // namespace graphmill
