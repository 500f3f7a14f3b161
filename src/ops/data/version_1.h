// Positions of version 1 stored the elements that cursors held, and no marks to read them again from. The
// marks come about by reading from the start until the cursors stand where the position has them. Where
// functions read variables or tables that have changed since, that may fail, and the elements are inherited.
#pragma once

#include "ops/data/recorder.h"

namespace graphmill::data::version_1 {

// Fails if the position is not one of a dataset that is built like this one.
void check(std::string_view position, const Dataset& dataset);
// Makes a recorder of the dataset that stands at the position. Gives the outcomes that were made ahead.
std::vector<Outcome> migrate(std::string_view position, Dataset& dataset, Pipeline& pipeline,
                             std::unique_ptr<Recorder>& recorder);

// For the datasets that functions make.
Pipeline::Counters read_counters(Archive& archive);
void transfer_with_memories(Reader& reader, Dataset& dataset, Pipeline& pipeline, Archive& archive);

}  // namespace graphmill::data::version_1
