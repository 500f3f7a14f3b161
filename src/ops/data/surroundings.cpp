#include "ops/data/surroundings.h"

#include <algorithm>

#include "ops/data/archive.h"
#include "ops/data/recorder.h"

namespace graphmill::data {

Surroundings::Surroundings(Pipeline& pipeline, const std::vector<Dataset*>& datasets, const Dataset* caller)
    : pipeline_(pipeline) {
  StateUse use;
  const auto add_use = [&](const Dataset& dataset) {
    for (const Subgraph& function : dataset.functions()) use.add(pipeline.use_of(function));
    for (const Tensor& input : dataset.inputs) {
      LentTable* table = pipeline.lent_table(input);
      if (table != nullptr && std::ranges::count(tables_, table) == 0) tables_.push_back(table);
    }
  };
  if (caller != nullptr) add_use(*caller);
  for (Dataset* dataset : with_all_below(datasets)) {
    add_use(*dataset);
    if (dataset->op == &ops::cache_dataset) caches_.push_back(dataset);
    if (first_seed_of(*dataset)) numbers_.push_back(&dataset->memory.passes);
  }
  for (const auto& [name, counter] : use.counters) numbers_.push_back(counter);
  for (const auto& [name, variable] : use.variables) variables_.push_back(variable);
  if (!numbers_.empty()) numbers_.push_back(&pipeline.seed.base);

  for (const std::uint64_t* number : numbers_) watched_.emplace_back(number, 0);
  for (const Dataset* dataset : caches_) watched_.emplace_back(&dataset->memory.cache_version, 0);
  for (const LentVariable* variable : variables_) watched_.emplace_back(&variable->version, 0);
  for (const LentTable* lent : tables_) watched_.emplace_back(&lent->table().version, 0);
  note();
}

int64_t Surroundings::steps_per_change() const {
  constexpr size_t bytes_per_step = 64;
  size_t steps = 0;
  for (const LentVariable* variable : variables_)
    steps += variable->value ? variable->value->bytes() / bytes_per_step : 0;
  for (const LentTable* lent : tables_) steps += lent->table().entries.size();
  return static_cast<int64_t>(steps);
}

void Surroundings::note() {
  for (auto& [number, noted] : watched_) noted = *number;
}

bool Surroundings::has_changed() const {
  return std::ranges::any_of(watched_, [](const auto& entry) { return *entry.first != entry.second; });
}

void Surroundings::transfer_cache(Dataset& dataset, Archive& archive) {
  Dataset::Memory& memory = dataset.memory;
  const bool is_cached = archive.holds(memory.is_cached);
  if (is_cached) {
    Saved recipe = memory.cache ? memory.cache->recipe : nullptr;
    archive.part(recipe);
    if (!memory.cache || recipe->hash != memory.cache->recipe->hash) {
      Cache cache{.recipe = std::move(recipe)};
      Archive filling(*cache.recipe);
      Recorder(dataset.dataset_at(0), pipeline_, Recorder::one_mark).transfer_all(filling, cache.elements);
      memory.cache = std::make_shared<Cache>(std::move(cache));
    }
    archive.replay_steps += std::ssize(memory.cache->elements);
  }
  if (!archive.is_restoring()) return;
  memory.is_cached = is_cached;
  ++memory.cache_version;
}

void Surroundings::transfer(Archive& archive) {
  // Filling a cache changes the rest, so these come first.
  for (Dataset* dataset : caches_) transfer_cache(*dataset, archive);
  for (std::uint64_t* number : numbers_) archive.number(*number);
  for (LentVariable* variable : variables_) variable->transfer(archive);
  for (LentTable* table : tables_) table->transfer(archive);
}

Saved Surroundings::saved() {
  Archive archive;
  transfer(archive);
  return archive.take_saved();
}

void Surroundings::restore(const Saved& saved) {
  Archive archive(*saved);
  transfer(archive);
  archive.require_end();
}

}  // namespace graphmill::data
