#include "ops/data/version_1.h"

#include <deque>

#include "base/run_budget.h"
#include "ops/data/archive.h"
#include "ops/data/fingerprint.h"

namespace graphmill::data::version_1 {
namespace {

void read_inputs(const Dataset& dataset, Archive& archive) {
  archive.expect(std::string(dataset.op->name));
  // There was no input yet that says whether the dataset is unseeded.
  const std::optional<size_t> first_seed = first_seed_of(dataset);
  for (const Tensor& input :
       std::span(dataset.inputs).first(first_seed ? *first_seed + 3 : dataset.inputs.size()))
    archive.note_known(input);
  for (const Dataset* child : dataset.children()) read_inputs(*child, archive);
}

void read_memories(Dataset& dataset, Archive& archive) {
  Dataset::Memory& memory = dataset.memory;
  Seeds seeds{};
  archive.number(memory.passes);
  for (int64_t& seed : seeds) archive.number(seed);
  if (memory.passes > 0) memory.seeds = seeds;
  if (archive.holds(false)) {
    std::vector<Element> elements;
    archive.elements(elements);
    if (memory.is_cached)
      memory.cache = std::make_shared<Cache>(Cache{std::move(elements), memory.cache->recipe});
  }
  for (Dataset* child : dataset.children()) read_memories(*child, archive);
}

// The cursors that the reader has already stay, and take the stored elements for their own.
std::vector<Outcome> read_position(std::string_view position, Reader& reader, Dataset& dataset,
                                   Pipeline& pipeline) {
  Archive archive(position, Archive::Version::first);
  transfer_with_memories(reader, dataset, archive);
  pipeline.set_counters(read_counters(archive));
  std::vector<Outcome> ahead(archive.length(0));
  for (Outcome& outcome : ahead) {
    if (archive.holds(false)) archive.element(outcome.element);
    if (!archive.holds(false)) continue;
    std::string message;
    int64_t kind = 0;
    archive.text(message);
    archive.count(kind, static_cast<int64_t>(ErrorKind::internal));
    outcome.error = std::make_exception_ptr(Error(static_cast<ErrorKind>(kind), message));
  }
  archive.require_end();
  std::erase_if(ahead, [](const Outcome& outcome) { return outcome.element.empty() && !outcome.error; });
  return ahead;
}

Archive outline_of(Reader& reader) {
  Archive outline(Archive::Version::first);
  reader.transfer(outline);
  return outline;
}

}  // namespace

Pipeline::Counters read_counters(Archive& archive) {
  Pipeline::Counters counters(archive.length(0));
  for (auto& [name, value] : counters) {
    archive.text(name);
    archive.number(value);
  }
  return counters;
}

void transfer_with_memories(Reader& reader, Dataset& dataset, Archive& archive) {
  if (archive.is_restoring()) read_inputs(dataset, archive);
  // Making cursors changes the memories, so these come last.
  reader.transfer(archive);
  if (archive.is_restoring()) read_memories(dataset, archive);
}

void check(std::string_view position, const Dataset& dataset) {
  Archive archive(position, Archive::Version::first);
  read_inputs(dataset, archive);
}

std::vector<Outcome> migrate(std::string_view position, Dataset& dataset, Pipeline& pipeline,
                             Recorder& recorder) {
  pipeline.seed.give(0);
  pipeline.seed.stream = 0;
  Reader stored(dataset, pipeline);
  const size_t count_ahead = read_position(position, stored, dataset, pipeline).size();
  const Archive goal = outline_of(stored);
  stored.restart();
  pipeline.set_counters({});
  for (Dataset* part : with_all_below({&dataset})) part->memory = {.seeds = part->memory.seeds};

  std::deque<Outcome> latest;
  // Some errors leave the position as it is, and come again on every try.
  constexpr int max_errors_in_a_row = 100'000;
  int errors_in_a_row = 0;
  bool has_ended = false;
  for (int64_t read = 0;; ++read) {
    pipeline.poll_now_and_then(read);
    const Archive outline = outline_of(recorder.reader());

    if (outline.saved() == goal.saved() && latest.size() == count_ahead) break;
    const bool is_past = goal.endless_passes && outline.endless_passes > goal.endless_passes;
    if (has_ended || is_past || errors_in_a_row == max_errors_in_a_row)
      fail_as_changed("reading it from the start never leads to that position");
    Outcome outcome;
    try {
      has_ended = !recorder.next(outcome);
      errors_in_a_row = 0;
    } catch (const Error& error) {
      if (stops_run(error)) throw;
      ++errors_in_a_row;
    }
    if (!has_ended) latest.push_back(std::move(outcome));
    if (latest.size() > count_ahead) latest.pop_front();
  }

  // The stored elements may come from earlier values of variables.
  std::vector<Outcome> ahead = read_position(position, recorder.reader(), dataset, pipeline);
  for (size_t index = 0; index < ahead.size(); ++index) ahead[index].stretch = latest[index].stretch;
  return ahead;
}

}  // namespace graphmill::data::version_1
