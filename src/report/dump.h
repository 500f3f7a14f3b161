// Saves the values of a run as .npy files in one folder.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "report/watch.h"

namespace graphmill {

// Its looks throw WatchStop where a file cannot be written. It must outlive them.
class Dump {
 public:
  static constexpr const char* index_name = "index.json";
  // How often one value is saved.
  static constexpr int64_t max_trips = 100;

  struct Value {
    WatchedValue watched;
    // Of its files. Empty until it has one.
    std::string stem;
    // How often it was computed.
    int64_t trips = 0;
  };

  struct File {
    const Value* value = nullptr;
    std::string name;
    int64_t trip = 0;
    Shape shape;
  };

  // Makes the folder. No file in it is replaced, so one that has an index is refused.
  explicit Dump(std::string folder);

  Look look_at(const WatchedValue& watched);
  // In the order of writing.
  const std::vector<File>& files() const { return files_; }
  void write_index(std::string_view text) const;

 private:
  void save(Value& value, const TensorView& tensor);
  std::string claim_stem(std::string_view name);

  std::string folder_;
  std::mutex mutex_;
  std::deque<Value> values_;
  std::vector<File> files_;
  // In lower case, since some file systems ignore it. Each has the last number that was tried after it.
  std::unordered_map<std::string, int> stems_;
};

}  // namespace graphmill
