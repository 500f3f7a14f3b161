// TensorBoard's event files. Errors name the file.
#pragma once

#include <cstdio>

#include "base/tensor.h"

namespace graphmill {

namespace event_schema {
class Event;
}

class EventFile {
 public:
  // Makes the folder, and a new file in it.
  explicit EventFile(const std::string& folder);

  // Tells TensorBoard to forget what an earlier run wrote from this step on.
  void add_start(int64_t step);
  void add_scalar(int64_t step, const std::string& tag, const TensorView& value);
  // Leaves out NaN and the infinities.
  void add_histogram(int64_t step, const std::string& tag, const TensorView& values);
  // Either [count, height, width, channels], or strings: the width, the height and then PNG files.
  void add_images(int64_t step, const std::string& tag, const TensorView& images);
  void add_text(int64_t step, const std::string& tag, const TensorView& strings);
  void flush();

 private:
  void write(int64_t step, event_schema::Event& event);
  void check(bool has_succeeded) const;

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

// The TensorBoard plugin that a serialised SummaryMetadata names, if any.
std::string plugin_named_in(std::string_view metadata);

}  // namespace graphmill
