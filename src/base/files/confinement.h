// The places in the file system that a model may read.
#pragma once

#include <string>
#include <vector>

namespace graphmill {

// A model must not read files that did not come with it, since they could reach its outputs. Links and `..`
// are resolved first.
class Confinement {
 public:
  // The folder of a model's file, or a SavedModel's own. A model in memory has an empty path, and no folder.
  void add_model(const std::string& path);
  // Files, and folders with all that is in them.
  void allow(const std::vector<std::string>& paths);

  // Those of the models, as absolute paths.
  const std::vector<std::string>& folders() const { return folders_; }
  bool permits(const std::string& path) const;

 private:
  std::vector<std::string> folders_;
  std::vector<std::string> allowed_;
  // Where the links in the models' folders may lead.
  std::vector<std::string> link_targets_;
};

// Whether the path is that place or lies in it.
bool lies_in(const std::string& path, const std::string& place);
// Says where the path leads, if a link takes it elsewhere. The caller adds the name that the model gave.
[[noreturn]] void fail_as_outside(const std::string& path);

}  // namespace graphmill
