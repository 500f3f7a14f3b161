#include "passes/pipeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "passes/pass_runner.h"

namespace graphmill {
namespace {

// One graph pass, or node passes that share a work list.
using Stage = std::vector<const Pass*>;

Stage simplify_and(const Stage& others) {
  Stage stage = {&passes::infer_shapes,          &passes::fold_shapes,        &passes::fold_constants,
                 &passes::canonicalise_reshapes, &passes::remove_no_ops,      &passes::remove_casts,
                 &passes::remove_transposes,     &passes::lower_strided_slice};
  stage.insert(stage.end(), others.begin(), others.end());
  return stage;
}

std::vector<Stage> stages() {
  return {
      {&passes::prune},
      {&passes::resolve_predicates},
      {&passes::simplify_enter},
      {&passes::structure_control_flow},
      // Until here control edges carry deadness, so nothing may be folded or merged earlier.
      {&passes::interpret_frames},
      {&passes::freeze_variables},
      {&passes::order_effects},
      {&passes::prune},
      simplify_and({}),
      // Patterns that read one value twice are found only once duplicates have merged.
      {&passes::cse},
      simplify_and({&passes::fold_padding, &passes::fold_batch_norm, &passes::fuse_activations,
                    &passes::fuse_layer_norm, &passes::fuse_attention}),
      {&passes::choose_layout},
      simplify_and({}),
      {&passes::cse},
      // Epilogues come last, as they would hide the pieces of the larger patterns.
      {&passes::infer_shapes, &passes::fuse_epilogues, &passes::merge_projections},
      {&passes::prune},
      {&passes::infer_shapes, &passes::lower_trans_shape},
      {&passes::place},
      {&passes::mark_in_place},
  };
}

bool is_required(const Pass* pass) {
  return pass == &passes::prune || pass == &passes::infer_shapes || pass == &passes::lower_trans_shape ||
         pass == &passes::place || pass == &passes::interpret_frames || pass == &passes::order_effects;
}

Stage all_passes() {
  Stage all;
  for (const Stage& stage : stages()) {
    for (const Pass* pass : stage) {
      if (std::ranges::count(all, pass) == 0) all.push_back(pass);
    }
  }
  return all;
}

std::vector<std::string_view> names_of(const Stage& stage) {
  std::vector<std::string_view> names;
  std::ranges::transform(stage, std::back_inserter(names), &Pass::name);
  return names;
}

}  // namespace

std::vector<PassReport> run_pipeline(Graph& graph, const Target& target, const PipelineOptions& options) {
  PassRunner runner(graph, target, options.verify);
  for (Stage& stage : stages()) {
    std::erase_if(stage, [&](const Pass* pass) {
      return !is_required(pass) &&
             (options.reference || std::ranges::count(options.disabled, pass->name) > 0);
    });
    runner.run(stage);
  }
  return runner.reports();
}

std::vector<PassReport> run_passes(Graph& graph, const Target& target,
                                   const std::vector<std::string>& names) {
  const Stage all = all_passes();
  PassRunner runner(graph, target, true);
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &Pass::name);
    if (found == all.end())
      fail(ErrorKind::bad_input, "there is no pass '{}'; the passes are {}", name,
           fmt::format("{}", fmt::join(names_of(all), ", ")));
    const Pass* pass = *found;
    runner.run(pass->rewrite != nullptr ? Stage{&passes::infer_shapes, pass} : Stage{pass});
  }
  return runner.reports();
}

std::vector<std::string_view> pass_names() {
  return names_of(all_passes());
}

std::vector<std::string_view> optional_pass_names() {
  Stage optional = all_passes();
  std::erase_if(optional, is_required);
  return names_of(optional);
}

}  // namespace graphmill
