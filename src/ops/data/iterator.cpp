#include "ops/data/iterator.h"

#include "base/wording.h"
#include "ops/data/supply.h"

namespace graphmill {
namespace {

using data::Dataset;

// With memories of its own, so that a restore which fails half way spoils nothing.
std::shared_ptr<Dataset> duplicate(const Dataset& dataset, std::map<const Dataset*, Tensor>& copies) {
  std::vector<Tensor> inputs = dataset.inputs;
  for (Tensor& input : inputs) {
    const Dataset* child = data::dataset_in(input);
    if (child == nullptr) continue;
    if (!copies.contains(child)) copies[child] = duplicate(*child, copies)->handle();
    input = copies[child];
  }
  return Dataset::make(*dataset.op, dataset.make_cursor, std::move(inputs), dataset.attributes);
}

}  // namespace

Iterator::Iterator() = default;
Iterator::~Iterator() = default;

bool Iterator::is_initialised() {
  const std::lock_guard lock(mutex_);
  return supply_ || !waiting_position_.empty();
}

std::vector<Tensor> Iterator::save_position() {
  const std::lock_guard lock(mutex_);
  if (!waiting_position_.empty())
    return data::version_of(waiting_position_) > 1 ? waiting_position_ : std::vector<Tensor>();
  if (!supply_) fail(ErrorKind::bad_input, "an iterator that is not initialised has no position");
  return supply_->save_position();
}

std::string_view Iterator::position_warning() {
  const std::lock_guard lock(mutex_);
  return supply_ ? supply_->warning() : "";
}

void Iterator::restore_position(std::span<const Tensor> position) {
  data::version_of(position);
  const std::lock_guard lock(mutex_);
  if (supply_) return restore(*supply_->dataset(), position, FileLocator(rights_));
  waiting_position_ = {Tensor::copy_of(position[0]), Tensor::copy_of(position[1])};
}

void Iterator::restore(const Dataset& dataset, std::span<const Tensor> position, const FileLocator& files) {
  std::map<const Dataset*, Tensor> copies;
  auto supply = std::make_unique<data::Supply>(duplicate(dataset, copies), *model_, files, 0);
  supply->restore_position(position);
  supply_ = std::move(supply);
}

void Iterator::initialise(std::shared_ptr<Dataset> dataset, const Resources& run, std::uint64_t start) {
  const std::lock_guard lock(mutex_);
  model_ = &run.state;
  rights_ = files_of(run).rights();
  if (waiting_position_.empty()) {
    const std::uint64_t stream = RandomSeed::scrambled(seed_of(run.state).stream) + start;
    supply_ = std::make_unique<data::Supply>(std::move(dataset), run.state, files_of(run), stream);
    return;
  }
  restore(*dataset, waiting_position_, files_of(run));
  waiting_position_.clear();
}

std::shared_ptr<Dataset> Iterator::dataset() {
  const std::lock_guard lock(mutex_);
  return supply_ ? supply_->dataset() : nullptr;
}

// Empty at the end.
data::Element& Iterator::peek(const Resources& resources) {
  if (!supply_)
    fail(ErrorKind::bad_input, "the iterator is not initialised; run its initialiser with {}",
         option("init"));
  data::Outcome& outcome = supply_->peek(resources);
  if (const std::exception_ptr error = outcome.error) {
    supply_->drop();
    std::rethrow_exception(error);
  }
  return outcome.element;
}

std::optional<data::Element> Iterator::next(const Resources& resources) {
  const std::lock_guard lock(mutex_);
  data::Element& element = peek(resources);
  if (element.empty()) return std::nullopt;
  std::optional<data::Element> taken = std::move(element);
  supply_->drop();
  return taken;
}

std::optional<std::vector<Shape>> Iterator::peek_shapes(const Resources& resources) {
  const std::lock_guard lock(mutex_);
  const data::Element& element = peek(resources);
  if (element.empty()) return std::nullopt;
  std::vector<Shape> shapes;
  shapes.reserve(element.size() + 1);
  for (const Tensor& component : element) shapes.push_back(component.shape);
  return shapes;
}

}  // namespace graphmill
