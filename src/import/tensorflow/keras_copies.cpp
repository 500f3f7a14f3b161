// A Keras variable wraps a TensorFlow variable, and a program may track both. TensorFlow exports each as a
// variable of the graph with a key of its own, and the functions use whichever was exported last. For the
// Keras variable it also makes a copy, which is all that the saver sees of it. So:
//
// - If the Keras variable is last, the saver restores the plain one's key into the copy's original.
// - If it is first, its original is left over, and nothing in the graph ties it to the plain variable. But
//   the two have one name in Python and one value in the model's checkpoint. Among namesakes with one value,
//   such as zero biases, each is found beside another weight of its layer.
#include "import/tensorflow/keras_copies.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/error_context.h"
#include "import/tensorflow/convert.h"
#include "import/tensorflow/inputs.h"
#include "io/object_graph.h"

namespace graphmill::tensorflow {
namespace {

constexpr std::string_view value_suffix = "/.ATTRIBUTES/VARIABLE_VALUE";

// Null for a node that is no copy.
const FileNode* original_of(const FileNode& copy, const NodeIndex& nodes) {
  const FileNode* read = nodes.find(copy.name + "/Initializer/ReadVariableOp");
  if (read == nullptr || read->inputs.empty()) return nullptr;
  const FileNode* original = nodes.find(parse_tensor_name(read->inputs[0]).node);
  return original != nullptr && original != &copy && is_variable(*original) ? original : nullptr;
}

// Whether the saver also restores a plain variable's key into each original.
using Originals = std::map<const FileNode*, bool>;

// Variables that nothing tells apart, in the order of the graph.
struct Lookalikes {
  // The originals that no function uses.
  std::vector<const FileNode*> left_over;
  std::vector<const FileNode*> plain;
};

std::vector<Lookalikes> find_lookalikes(const ModelFile& model, const SavedTensors& saved,
                                        const Originals& originals) {
  Checkpoint checkpoint(model.checkpoint);
  const std::map<std::string, SavedObject> objects = saved_objects(checkpoint);
  std::map<std::tuple<std::string, int64_t, Shape, std::uint32_t>, Lookalikes> groups;
  for (const FileNode& node : model.graph.nodes) {
    if (!is_variable(node) || !saved.contains(&node)) continue;
    const std::string& key = saved.at(&node)[0].key;
    const std::optional<Checkpoint::Entry> entry = checkpoint.find(key);
    if (!entry || !objects.contains(key)) continue;
    const SavedObject& object = objects.at(key);
    Lookalikes& group = groups[{object.name, entry->data_type, entry->shape, entry->checksum}];
    if (!originals.contains(&node)) {
      if (!group.left_over.empty()) group.plain.push_back(&node);
    } else if (!originals.at(&node) && !model.captured_objects.contains(object.number)) {
      group.left_over.push_back(&node);
    }
  }
  std::vector<Lookalikes> found;
  for (auto& [likeness, group] : groups) {
    if (!group.plain.empty()) found.push_back(std::move(group));
  }
  return found;
}

// A key, as the path of an object and the name of one of its children.
using Place = std::pair<std::string, std::string>;
// From the places of Keras variables to those of their plain ones.
using TiedPlaces = std::map<Place, Place>;
// From left-over originals to their plain variables.
using Pairing = std::map<const FileNode*, const FileNode*>;

Place place_of(const FileNode* node, const SavedTensors& saved) {
  std::string_view path = saved.at(node)[0].key;
  path = path.substr(0, path.rfind(value_suffix));
  const size_t name = path.rfind('/') + 1;
  return {std::string(path.substr(0, name)), std::string(path.substr(name))};
}

// Gives each original the plain variable that is `step` places after that of its sibling, in one list.
Pairing pair_beside(const Lookalikes& group, const std::string& sibling, int step, const TiedPlaces& tied,
                    const SavedTensors& saved) {
  Pairing pairing;
  for (const FileNode* original : group.left_over) {
    const auto found = tied.find({place_of(original, saved).first, sibling});
    int index = 0;
    if (found == tied.end() || !absl::SimpleAtoi(found->second.second, &index)) continue;
    const Place beside = {found->second.first, std::to_string(int64_t{index} + step)};
    const auto plain =
        std::ranges::find(group.plain, beside, [&](const FileNode* node) { return place_of(node, saved); });
    if (plain != group.plain.end()) pairing[original] = *plain;
  }
  return pairing;
}

// A list of values keeps a layer's weights together, and all layers' in one order. Empty unless just one
// pairing fits that.
Pairing pair_by_siblings(const Lookalikes& group, const TiedPlaces& tied, const SavedTensors& saved) {
  std::set<std::string> siblings;
  for (const auto& [keras, plain] : tied) siblings.insert(keras.second);
  std::set<Pairing> fitting;
  for (const std::string& sibling : siblings) {
    for (const int step : {-1, 1}) {
      const Pairing pairing = pair_beside(group, sibling, step, tied, saved);
      std::set<const FileNode*> taken;
      for (const auto& [original, plain] : pairing) taken.insert(plain);
      if (taken.size() == pairing.size() &&
          taken.size() == std::min(group.left_over.size(), group.plain.size()))
        fitting.insert(pairing);
    }
  }
  return fitting.size() == 1 ? *fitting.begin() : Pairing();
}

void leave_undecided(const Lookalikes& group, SavedTensors& saved, SecondKeys& second_keys) {
  for (const FileNode* original : group.left_over) {
    std::vector<std::string>& variables = second_keys[saved.at(original)[0].key];
    std::ranges::transform(group.plain, std::back_inserter(variables),
                           [](const FileNode* node) { return variable_name(*node); });
    // With too few to go round, it may be a weight of its own.
    if (group.plain.size() < group.left_over.size()) {
      variables.push_back(variable_name(*original));
    } else {
      saved.erase(original);
    }
  }
}

void tie_left_over(const std::vector<Lookalikes>& groups, SavedTensors& saved, SecondKeys& second_keys) {
  const auto is_one_pair = [](const Lookalikes& group) {
    return group.left_over.size() + group.plain.size() == 2;
  };
  TiedPlaces tied;
  for (const Lookalikes& group : groups) {
    if (is_one_pair(group)) tied[place_of(group.left_over[0], saved)] = place_of(group.plain[0], saved);
  }
  for (const Lookalikes& group : groups) {
    const Pairing pairing = is_one_pair(group) ? Pairing{{group.left_over[0], group.plain[0]}}
                                               : pair_by_siblings(group, tied, saved);
    if (pairing.empty()) leave_undecided(group, saved, second_keys);
    for (const auto& [original, plain] : pairing)
      second_keys[saved.extract(original).mapped()[0].key] = {variable_name(*plain)};
  }
}

}  // namespace

SecondKeys pass_over_copies(const ModelFile& model, SavedTensors& saved, bool is_for_saving) {
  const NodeIndex nodes(model.graph.nodes);
  SecondKeys second_keys;
  Originals originals;
  for (const FileNode& copy : model.graph.nodes) {
    if (!saved.contains(&copy) || !saved.at(&copy)[0].key.ends_with(value_suffix)) continue;
    const FileNode* original = original_of(copy, nodes);
    if (original == nullptr) continue;
    std::vector<SavedTensor> tensors = std::move(saved.extract(&copy).mapped());
    originals[original] = saved.contains(original);
    if (saved.contains(original)) {
      second_keys[tensors[0].key] = {variable_name(*original)};
    } else {
      saved.emplace(original, std::move(tensors));
    }
  }
  if (!is_for_saving || originals.empty() || !Checkpoint::exists(model.checkpoint)) return second_keys;
  const std::vector<Lookalikes> groups = with_context(
      "checkpoint " + model.checkpoint, [&] { return find_lookalikes(model, saved, originals); });
  tie_left_over(groups, saved, second_keys);
  return second_keys;
}

}  // namespace graphmill::tensorflow
