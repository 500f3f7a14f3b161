#include "ops/data/version_1.h"

#include <algorithm>
#include <cmath>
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
       std::span(dataset.inputs).first(first_seed ? *first_seed + 3 : dataset.inputs.size())) {
    archive.expect(fmt::format("{}{}", name_of(input.type), to_string(input.shape)));
    archive.known.push_back(input);
  }
  for (const Dataset* child : dataset.children()) read_inputs(*child, archive);
}

// Null unless a first pass gives just these elements. This changes the counters and the memories below.
Saved recipe_by_reading(Dataset& input, Pipeline& pipeline, std::vector<Element>& elements) {
  pipeline.set_counters({});
  Recorder filling(input, pipeline, Recorder::one_mark);
  Outcome outcome;
  try {
    for (int64_t index = 0; index < std::ssize(elements); ++index) {
      pipeline.poll_now_and_then(index);
      if (!filling.next(outcome) || !std::ranges::equal(outcome.element, elements[index], identical))
        return nullptr;
    }
  } catch (const Error& error) {
    if (stops_run(error)) throw;
    return nullptr;
  }
  Archive recipe;
  filling.transfer_all(recipe, elements);
  return recipe.take_saved();
}

Saved inherited_recipe(Dataset& input, Pipeline& pipeline, std::vector<Element>& elements) {
  Recorder filling(input, pipeline, Recorder::one_mark);
  filling.inherit_all(elements);
  Archive recipe;
  filling.transfer_all(recipe, elements);
  return recipe.take_saved();
}

// A cache never gives its elements up, so it inherits them only if it must.
void restore_cache(Dataset& dataset, Pipeline& pipeline, std::vector<Element> elements) {
  Saved recipe = recipe_by_reading(dataset.dataset_at(0), pipeline, elements);
  if (!recipe) recipe = inherited_recipe(dataset.dataset_at(0), pipeline, elements);
  dataset.memory.cache =
      std::make_shared<Cache>(Cache{.elements = std::move(elements), .recipe = std::move(recipe)});
  dataset.memory.is_cached = true;
  ++dataset.memory.cache_version;
}

void transfer_memories(Dataset& dataset, Pipeline& pipeline, Archive& archive) {
  Dataset::Memory& memory = dataset.memory;
  Seeds seeds{};
  archive.number(memory.passes);
  for (int64_t& seed : seeds) archive.number(seed);
  if (archive.is_restoring() && memory.passes > 0) memory.seeds = seeds;
  if (archive.holds(memory.is_cached)) {
    archive.require(dataset.op == &ops::cache_dataset);
    std::vector<Element> elements = archive.is_restoring() ? std::vector<Element>() : memory.cache->elements;
    archive.elements(elements);
    if (archive.is_restoring()) restore_cache(dataset, pipeline, std::move(elements));
  }
  for (Dataset* child : dataset.children()) transfer_memories(*child, pipeline, archive);
}

// Into a new reader. Gives the outcomes that were made ahead.
std::vector<Outcome> read_position(std::string_view position, Reader& reader, Dataset& dataset,
                                   Pipeline& pipeline) {
  Archive archive(position, Archive::Version::first);
  transfer_with_memories(reader, dataset, pipeline, archive);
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

// All that a position of version 1 says.
struct Contents {
  std::string structure;
  std::vector<Tensor> components;
};

Contents contents_of(Reader& reader, const std::vector<Outcome>& ahead, Dataset& dataset,
                     Pipeline& pipeline) {
  Contents contents;
  Archive archive(Archive::Version::first);
  archive.components = &contents.components;
  transfer_with_memories(reader, dataset, pipeline, archive);
  for (Outcome outcome : ahead) archive.element(outcome.element);
  for (const Dataset* part : with_all_below({&dataset})) {
    for (const Subgraph& function : part->functions()) {
      for (const auto& [name, counter] : pipeline.use_of(function).counters) archive.number(*counter);
    }
  }
  contents.structure = archive.saved();
  return contents;
}

// Another processor, or another release's kernels, may round otherwise.
bool agree_but_for_rounding(const Tensor& stored, const Tensor& computed) {
  if (identical(stored, computed)) return true;
  if (!is_float(stored.type) || stored.type != computed.type || stored.shape != computed.shape) return false;
  double scale = 0.1;
  for (int64_t index = 0; index < stored.size(); ++index) {
    if (std::isfinite(stored.double_at(index))) scale = std::max(scale, std::abs(stored.double_at(index)));
  }
  const double tolerance = scale * (size_of(stored.type) < sizeof(float) ? 1e-2 : 1e-5);
  for (int64_t index = 0; index < stored.size(); ++index) {
    if (std::abs(stored.double_at(index) - computed.double_at(index)) > tolerance) return false;
  }
  return true;
}

// Reads until the outline is the goal's. Gives the last `count_ahead` outcomes, or nothing if it never is.
std::optional<std::vector<Outcome>> read_up_to(const Archive& goal, size_t count_ahead, int64_t max_steps,
                                               Recorder& recorder, Pipeline& pipeline) {
  std::deque<Outcome> latest;
  // Some errors leave the position as it is, and come again on every try.
  constexpr int max_errors_in_a_row = 100'000;
  int errors_in_a_row = 0;
  bool has_ended = false;
  for (int64_t read = 0;; ++read) {
    pipeline.poll_now_and_then(read);
    const Archive outline = outline_of(recorder.reader());
    if (outline.saved() == goal.saved() && latest.size() == count_ahead)
      return std::vector(latest.begin(), latest.end());
    const bool is_past = goal.endless_passes && outline.endless_passes > goal.endless_passes;
    if (has_ended || is_past || errors_in_a_row == max_errors_in_a_row || pipeline.steps() > max_steps)
      return std::nullopt;
    Outcome outcome;
    try {
      has_ended = !recorder.next(outcome);
      errors_in_a_row = 0;
    } catch (const Error& error) {
      if (stops_run(error)) throw;
      outcome.element.clear();
      outcome.error = for_reader(std::current_exception());
      ++errors_in_a_row;
    }
    if (!has_ended) latest.push_back(std::move(outcome));
    if (latest.size() > count_ahead) latest.pop_front();
  }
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

void transfer_with_memories(Reader& reader, Dataset& dataset, Pipeline& pipeline, Archive& archive) {
  if (archive.is_restoring()) read_inputs(dataset, archive);
  // Making cursors changes the memories, so these come last.
  reader.transfer(archive);
  if (archive.is_complete()) transfer_memories(dataset, pipeline, archive);
}

void check(std::string_view position, const Dataset& dataset) {
  Archive archive(position, Archive::Version::first);
  read_inputs(dataset, archive);
}

std::vector<Outcome> migrate(std::string_view position, Dataset& dataset, Pipeline& pipeline,
                             std::unique_ptr<Recorder>& recorder) {
  pipeline.seed.give(0);
  pipeline.seed.stream = 0;
  const auto start_over = [&] {
    pipeline.set_counters({});
    for (Dataset* part : with_all_below({&dataset})) part->memory = {.seeds = part->memory.seeds};
    recorder = std::make_unique<Recorder>(dataset, pipeline);
  };
  start_over();
  std::vector<Outcome> ahead = read_position(position, recorder->reader(), dataset, pipeline);
  const Archive goal = outline_of(recorder->reader());
  const Contents stored = contents_of(recorder->reader(), ahead, dataset, pipeline);

  // The present values of variables may lead past the position, and nothing need show it.
  const bool has_model_state = Surroundings(pipeline, {&dataset}).has_model_state();
  const int64_t max_steps = has_model_state ? int64_t{1} << 24 : INT64_MAX;
  start_over();
  std::optional<std::vector<Outcome>> again = read_up_to(goal, ahead.size(), max_steps, *recorder, pipeline);
  const Contents found = again ? contents_of(recorder->reader(), *again, dataset, pipeline) : Contents();
  if (!has_model_state) {
    if (!again) fail_as_changed("reading it from the start never leads to that position");
    if (!std::ranges::equal(stored.components, found.components, agree_but_for_rounding))
      fail_as_changed("it no longer gives the rows that the position holds");
    return std::move(*again);
  }
  if (again && stored.structure == found.structure &&
      std::ranges::equal(stored.components, found.components, identical))
    return std::move(*again);

  start_over();
  ahead = read_position(position, recorder->reader(), dataset, pipeline);
  // Such a pipeline does not work ahead, and so keeps no error for later.
  std::erase_if(ahead, [](const Outcome& outcome) { return outcome.element.empty(); });
  std::vector<Outcome*> held;
  held.reserve(ahead.size());
  for (Outcome& outcome : ahead) held.push_back(&outcome);
  recorder->inherit(held);
  return ahead;
}

}  // namespace graphmill::data::version_1
