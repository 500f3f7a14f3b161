#include "cli/train/team.h"

#include <algorithm>
#include <numeric>

#include "base/error_context.h"
#include "base/ranks/ranks.h"
#include "io/checksum.h"
#include "ops/data/iterator.h"
#include "ops/data/locating.h"

namespace graphmill {
namespace {

// The first place at which the ranks' numbers differ, and the first rank that differs there from rank 0.
std::optional<std::pair<size_t, size_t>> find_difference(const std::vector<int64_t>& own) {
  const std::vector<int64_t> all = Ranks().gather_numbers(own);
  for (size_t index = own.size(); index < all.size(); ++index) {
    if (all[index] != all[index % own.size()]) return std::pair(index % own.size(), index / own.size());
  }
  return std::nullopt;
}

std::vector<NamedType> variables_to_share(const Session& session) {
  std::vector<NamedType> variables = session.variables();
  std::erase_if(variables,
                [](const NamedType& variable) { return variable.type.element == ElementType::string; });
  return variables;
}

}  // namespace

Team::Team() {
  const Ranks ranks;
  rank_ = ranks.rank();
  size_ = ranks.size();
}

bool Team::leader_says(bool answer) {
  return first_to_say(answer) == 0;
}

std::optional<int> Team::first_to_say(bool answer) {
  const std::vector<int64_t> all = Ranks().gather_numbers(std::vector<int64_t>{answer ? 1 : 0});
  const auto first = std::ranges::find(all, 1);
  return first != all.end() ? std::optional<int>(first - all.begin()) : std::nullopt;
}

DataParallel& Team::prepare(Session& session, Batches* batches, int threads,
                            std::function<void(Graph&)> finish) {
  threads_ = threads;
  batches_ = batches;
  state_ = &session.state();
  step_ = {.batched_inputs = std::set<std::string>(), .finish = std::move(finish)};
  if (batches == nullptr) return step_;
  for (const auto& [name, array] : batches->arrays()) step_.batched_inputs->insert(name);
  return step_;
}

void Team::start(Session& session) const {
  const std::vector<NamedType> variables = variables_to_share(session);
  Checksum layout;
  for (const auto& [name, type] : variables) layout.add(name + to_string(type));
  const auto difference = find_difference({layout.masked(), batches_ != nullptr ? batches_->fingerprint() : 0,
                                           session.steps(), batches_ != nullptr ? batches_->position : 0});
  if (difference) {
    constexpr std::array things = {"other variables", "other --data or another --shuffle",
                                   "another checkpoint", "another checkpoint"};
    fail(ErrorKind::bad_input, "rank {} has {} than rank 0; all must see the same files", difference->second,
         things.at(difference->first));
  }
  for (const NamedType& variable : variables) {
    const Tensor value = session.read_variable(variable.name);
    Ranks()->broadcast(value.data, static_cast<int64_t>(value.bytes()), 0);
    if (!is_leader()) session.write_variable(variable.name, value);
  }
}

// A step takes no batches from two epochs, just as one batch takes no rows from two.
std::vector<int64_t> Team::take_from_file(NamedTensors& feeds) {
  const int64_t first = batches_->position;
  int64_t own = first;
  std::vector<int64_t> rows;
  while (std::ssize(rows) < size_ && batches_->batches_left() != 0) {
    if (std::ssize(rows) == rank_) own = batches_->position;
    rows.push_back(batches_->skip());
    if (batches_->position % batches_->rows() == 0) break;
  }
  if (rows.empty()) return rows;
  const int64_t after = std::exchange(batches_->position, own);
  feeds = *batches_->next();
  batches_->position = after;
  return rows;
}

// Every rank reads all elements, so the iterator's position is the same on all, and is that of one process.
std::vector<int64_t> Team::take_from(const SharedRead& read, NamedTensors& feeds) {
  const FileLocator files(rights);
  Resources resources(*state_);
  resources.files = &files;
  resources.threads = threads_;
  resources.compile_function = &compile_function;
  Iterator& iterator = find_iterator(read.iterator, resources);
  std::vector<int64_t> rows;
  data::Element own;
  while (std::ssize(rows) < size_) {
    std::optional<data::Element> element = iterator.next(resources);
    if (!element) break;
    if (element->size() != read.inputs.size())
      fail(ErrorKind::bad_model, "the element has {} components, not {}", element->size(),
           read.inputs.size());
    rows.push_back(element->front().rank() > 0 ? element->front().shape[0] : 1);
    if (rows.size() == 1 || std::ssize(rows) == rank_ + 1) own = std::move(*element);
  }
  for (size_t index = 0; index < own.size(); ++index) feeds.emplace_back(read.inputs[index], own[index]);
  return rows;
}

std::optional<NamedTensors> Team::next_feeds(bool is_interrupted) {
  NamedTensors feeds;
  int64_t with_batch = size_;
  int64_t all_rows = 0;
  const auto count = [&](const std::vector<int64_t>& rows) {
    with_batch = std::min<int64_t>(with_batch, std::ssize(rows));
    all_rows = std::accumulate(rows.begin(), rows.end(), all_rows);
    if (!step_.has_fixed_batch || std::ranges::adjacent_find(rows, std::not_equal_to()) == rows.end()) return;
    fail(ErrorKind::bad_input,
         "the batch's size is fixed in the graph, but this step's batches differ in size");
  };
  std::string failure;
  try {
    if (batches_ != nullptr) count(take_from_file(feeds));
    for (const SharedRead& read : step_.reads)
      count(with_context(fmt::format("iterator '{}'", read.iterator.name),
                         [&] { return take_from(read, feeds); }));
  } catch (const Error& error) {
    failure = error.what();
  }

  const std::vector<int64_t> own = {with_batch, all_rows, is_interrupted ? 1 : 0, std::ssize(failure)};
  const std::vector<int64_t> all = Ranks().gather_numbers(own);
  for (int rank = 0; rank < size_; ++rank) {
    const int64_t length = all[(rank * own.size()) + 3];
    if (length == 0) continue;
    failure.resize(length);
    Ranks()->broadcast(failure.data(), length, rank);
    data_failure_.emplace(ErrorKind::bad_input,
                          rank == 0 ? failure : fmt::format("rank {}: {}", rank, failure));
    return std::nullopt;
  }
  for (size_t first = 0; first < all.size(); first += own.size()) {
    if (all[first] != with_batch || all[first + 1] != all_rows)
      fail(ErrorKind::bad_input, "rank {} reads other data than rank {}; all must see the same files",
           first / own.size(), rank_);
    should_stop_ = should_stop_ || all[first + 2] != 0;
  }
  ranks_with_batch_ = static_cast<int>(with_batch);
  return with_batch > 0 ? std::optional(std::move(feeds)) : std::nullopt;
}

void Team::require_same_variables(const Session& session) {
  const std::vector<NamedType> variables = variables_to_share(session);
  std::vector<int64_t> checksums;
  for (const NamedType& variable : variables) {
    const Tensor value = session.read_variable(variable.name);
    Checksum checksum;
    checksum.add({value.as<char>(), value.bytes()});
    checksums.push_back(checksum.masked());
  }
  if (const auto difference = find_difference(checksums)) {
    fail(
        ErrorKind::unsupported,
        "variable '{}' differs between ranks 0 and {}, so nothing is saved; all ranks need the same command, "
        "files and kind of processor",
        variables[difference->first].name, difference->second);
  }
}

}  // namespace graphmill
