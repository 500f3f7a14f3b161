#include "ops/data/inner_reader.h"

#include "ops/data/archive.h"
#include "ops/data/fingerprint.h"
#include "ops/data/version_1.h"

namespace graphmill::data {

void InnerReader::open(Make make) {
  before_call_ = of_call_.saved();
  const std::uint64_t files_read = pipeline_.files_read;
  dataset_ = make();
  files_read_in_call_ = pipeline_.files_read - files_read;
  reader_.emplace(required_dataset(dataset_), pipeline_);
}

void InnerReader::transfer(Archive& archive, Make make) {
  std::uint64_t files_read = files_read_in_call_;
  archive.part(before_call_);
  archive.number(files_read);
  if (archive.is_restoring()) {
    of_call_.restore(before_call_);
    open(make);
    if (files_read != files_read_in_call_) fail_as_changed("a function reads other contents from a file");
  }
  reader_->transfer(archive);
  if (!surroundings_) surroundings_.emplace(pipeline_, std::vector{&required_dataset(dataset_)});
  surroundings_->transfer(archive);
}

void InnerReader::transfer_version_1(Archive& archive, Make make) {
  if (archive.is_restoring()) {
    pipeline_.set_counters(version_1::read_counters(archive));
    open(make);
  }
  version_1::transfer_with_memories(*reader_, required_dataset(dataset_), pipeline_, archive);
}

}  // namespace graphmill::data
