#include "io/checkpoint_list.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/files/files.h"
#include "checkpoint_list_schema.pb.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;
namespace protobuf = google::protobuf;
using checkpoint_list_schema::List;

// Without a collector, the parser writes to standard error.
class IgnoredErrors final : public protobuf::io::ErrorCollector {
 public:
  void AddError(int /*line*/, protobuf::io::ColumnNumber /*column*/,
                const std::string& /*message*/) override {}
};

bool read_list(const std::string& path, List& list) {
  IgnoredErrors errors;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  try {
    return parser.ParseFromString(std::string(map_file(path).bytes), &list);
  } catch (const Error&) {
    return false;
  }
}

void make_latest(List& list, const fs::path& prefix) {
  const fs::path folder = prefix.parent_path();
  // An entry is absolute, or starts at the folder.
  const auto is_same = [&](const fs::path& entry, const fs::path& other) {
    std::error_code missing;
    return entry == other ||
           (entry.filename() == other.filename() &&
            fs::equivalent((folder / entry).parent_path(), (folder / other).parent_path(), missing));
  };
  const auto is_prefix = [&](const fs::path& entry) { return is_same(entry, prefix); };
  auto& paths = *list.mutable_all_model_checkpoint_paths();
  auto& times = *list.mutable_all_model_checkpoint_timestamps();
  const bool has_times = !times.empty() && times.size() == paths.size();
  const auto add = [&](std::string entry) {
    paths.Add(std::move(entry));
    // A CheckpointManager deletes only entries that are later than this time, and this one is not its own.
    if (has_times) times.Add(list.last_preserved_timestamp());
  };
  const std::string& latest = list.model_checkpoint_path();
  if (!latest.empty() &&
      std::ranges::none_of(paths, [&](const std::string& entry) { return is_same(entry, latest); }))
    add(latest);
  const auto place = std::find_if(paths.begin(), paths.end(), is_prefix) - paths.begin();
  if (place == paths.size()) add(prefix.filename().string());
  std::rotate(paths.begin() + place, paths.begin() + place + 1, paths.end());
  if (has_times) std::rotate(times.begin() + place, times.begin() + place + 1, times.end());
  list.set_model_checkpoint_path(*paths.rbegin());
}

}  // namespace

std::string checkpoint_list_path(const std::string& prefix) {
  return fs::path(prefix).replace_filename("checkpoint");
}

std::optional<std::string> checkpoint_list_with(const std::string& prefix) {
  const std::string path = checkpoint_list_path(prefix);
  List list;
  if (std::error_code unreadable; fs::exists(path, unreadable) && !read_list(path, list)) return std::nullopt;
  const std::string earlier = list.SerializeAsString();
  make_latest(list, fs::absolute(prefix));
  if (list.SerializeAsString() == earlier) return std::nullopt;
  std::string text;
  protobuf::TextFormat::PrintToString(list, &text);
  return text;
}

}  // namespace graphmill
