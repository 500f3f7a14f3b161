// Positions of version 1 stored the elements that cursors held, and no marks to read them again from. The
// marks come about by reading from the start until the cursors stand where the position has them.
#pragma once

#include "ops/data/recorder.h"

namespace graphmill::data::version_1 {

// Fails if the position is not one of a dataset that is built like this one.
void check(std::string_view position, const Dataset& dataset);
// Brings a new recorder of the dataset to the position. Gives the outcomes that were made ahead.
std::vector<Outcome> migrate(std::string_view position, Dataset& dataset, Pipeline& pipeline,
                             Recorder& recorder);

// For the datasets that functions make.
Pipeline::Counters read_counters(Archive& archive);
void transfer_with_memories(Reader& reader, Dataset& dataset, Archive& archive);

}  // namespace graphmill::data::version_1
