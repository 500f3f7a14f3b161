// The seed of a random op or a shuffle that the model gives none.
#pragma once

#include <cstdint>
#include <string_view>

namespace graphmill::tensorflow {

std::int64_t seed_of_name(std::string_view name);

}  // namespace graphmill::tensorflow
