#include "passes/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/resources.h"
#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
#include "passes/common/splice.h"
#include "passes/data_parallel/data_parallel.h"
#include "passes/data_parallel/unfolded.h"
#include "passes/pass_runner.h"
#include "passes/quantised/quantisation_passes.h"
#include "passes/target/chain_convolutions.h"
#include "passes/target/fuse_elementwise.h"

namespace graphmill {
namespace {

// One graph pass, or node passes that share a work list.
using Stage = std::vector<const Pass*>;

Stage simplify_and(const Stage& others) {
  Stage stage = {&passes::infer_shapes,           &passes::fold_shapes,
                 &passes::fold_constants,         &passes::canonicalise_reshapes,
                 &passes::remove_no_ops,          &passes::remove_casts,
                 &passes::remove_transposes,      &passes::lower_strided_slice,
                 &passes::resolve_broadcast_sums, &passes::refine_subgraphs};
  stage.insert(stage.end(), others.begin(), others.end());
  return stage;
}

// For the root graph only.
std::vector<Stage> head_stages() {
  return {
      {&passes::prune},
      {&passes::resolve_predicates},
      {&passes::simplify_enter},
      {&passes::structure_control_flow},
      // Until here control edges carry deadness, so nothing may be folded or merged earlier.
      {&passes::interpret_frames},
      {&passes::size_reads},
      {&passes::extract_summaries},
      {&passes::freeze_variables},
  };
}

// For all graphs at once, so that refine-subgraphs sees what a subgraph really reads and returns.
std::vector<Stage> tidying_stages() {
  return {{&passes::order_effects}, {&passes::prune}, {&passes::infer_shapes, &passes::remove_no_ops}};
}

// They leave each op as the model has it, with types as precise as they get.
std::vector<Stage> simplifying_stages() {
  return {
      simplify_and({}),
      // An inlined branch leaves control edges behind that only its effects need.
      {&passes::order_effects},
      {&passes::hoist_invariants},
      {&passes::infer_shapes, &passes::fold_shapes, &passes::fold_constants, &passes::refine_subgraphs},
      {&passes::order_effects},
      {&passes::prune},
      {&passes::widen_halves},
      // Patterns that read one value twice are found only once duplicates have merged.
      {&passes::cse},
  };
}

std::vector<Stage> fusing_stages(const Stage& extra_passes) {
  std::vector<Stage> stages = {
      {&passes::infer_shapes, &passes::fold_constants, &passes::keep_quantised, &passes::use_integer_matmuls},
      {&passes::infer_shapes, &passes::fold_constants, &passes::expand_weights},
      simplify_and({&passes::fold_padding, &passes::fold_batch_norm, &passes::fuse_activations,
                    &passes::fuse_layer_norm, &passes::fuse_attention}),
      {&passes::choose_layout},
      simplify_and({}),
      {&passes::cse},
      // Epilogues come last, as they would hide the pieces of the larger patterns.
      {&passes::infer_shapes, &passes::fuse_epilogues, &passes::merge_projections, &passes::keep_quantised,
       &passes::fuse_integer_epilogues},
      {&passes::prune},
      // Only what no product has taken.
      {&passes::fuse_elementwise},
  };
  for (const Pass* pass : extra_passes) stages.push_back({pass});
  return stages;
}

// For each graph before its subgraphs, which by then know all that it can tell them.
std::vector<Stage> optimising_stages(const Stage& extra_passes = {}) {
  std::vector<Stage> stages = simplifying_stages();
  std::ranges::move(fusing_stages(extra_passes), std::back_inserter(stages));
  return stages;
}

// For each graph after its subgraphs.
std::vector<Stage> final_stages(bool is_root) {
  std::vector<Stage> stages = {
      {&passes::infer_shapes, &passes::lower_trans_shape}, {&passes::chain_convolutions}, {&passes::place}};
  // A subgraph runs on one stream, where the order of its steps is gate enough.
  if (is_root) stages.push_back({&passes::gate_end_of_sequence});
  stages.push_back({&passes::mark_in_place});
  return stages;
}

bool is_required(const Pass* pass) {
  return pass == &passes::prune || pass == &passes::infer_shapes || pass == &passes::lower_trans_shape ||
         pass == &passes::place || pass == &passes::interpret_frames || pass == &passes::order_effects ||
         pass == &passes::gate_end_of_sequence || pass == &passes::extract_summaries;
}

Stage all_passes() {
  Stage all;
  for (const auto& stages : {head_stages(), tidying_stages(), optimising_stages(), final_stages(true)}) {
    for (const Pass* pass : stages | std::views::join) {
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

class Pipeline {
 public:
  Pipeline(const Target& target, const PipelineOptions& options)
      : target_(target), options_(options), runner_(target, options.verify, options.observer) {}

  std::vector<PassReport> compile(Graph& root) {
    root_ = &root;
    if (options_.observer != nullptr) options_.observer->begin(root);
    const bool is_data_parallel = root.state && root.state->named<DataParallel>("").is_wanted;
    // That pass needs structured control flow and precise types, even for the reference.
    skips_optional_ = options_.reference && !is_data_parallel;
    run(root, head_stages());
    run(root, tidying_stages());
    tidy_subgraphs(root);
    if (is_data_parallel) keep_unfolded(root);
    run(root, simplifying_stages());
    if (is_data_parallel) runner_.run(root, {&passes::data_parallel});
    skips_optional_ = options_.reference;
    run(root, fusing_stages(options_.extra_passes));
    finish(root);
    if (options_.observer != nullptr) options_.observer->end(root);
    return runner_.reports();
  }

 private:
  void run(Graph& graph, std::vector<Stage> stages) {
    for (Stage& stage : stages) {
      std::erase_if(stage, [&](const Pass* pass) {
        return !is_required(pass) &&
               (skips_optional_ || std::ranges::count(options_.disabled, pass->name) > 0);
      });
      if (options_.on_progress && !stage.empty())
        options_.on_progress(fmt::format("running the pass {}", stage.back()->name), 0, 0);
      runner_.run(graph, stage);
    }
  }

  void tidy_subgraphs(Graph& graph) { rewrite_subgraphs(graph, tidying_stages(), &Pipeline::tidy_subgraphs); }

  void keep_unfolded(Graph& graph) {
    runner_.run(graph, {&passes::keep_unfolded});
    rewrite_subgraphs(graph, {}, &Pipeline::keep_unfolded);
  }

  void finish(Graph& graph) {
    rewrite_subgraphs(graph, optimising_stages(options_.extra_passes), &Pipeline::finish);
    run(graph, final_stages(&graph == root_));
  }

  // A subgraph may never run, so a fault that the stages expose in it waits until it does.
  Graph rewritten(const Graph& original, const std::vector<Stage>& stages) {
    try {
      Graph graph = editable_copy(original);
      run(graph, stages);
      require_same_results(graph, original);
      return graph;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::internal) throw;
      runner_.remark(passes::infer_shapes, fmt::format("a subgraph is not optimised: {}", error.what()));
      return editable_copy(original);
    }
  }

  // Subgraphs that go to a plain kernel stay as they are.
  void rewrite_subgraphs(Graph& graph, const std::vector<Stage>& stages, void (Pipeline::*then)(Graph&)) {
    Rewriter rewriter(graph);
    for (Node* node : graph.ordered_nodes()) {
      if (!is_structured(*node) || target_.choose(*node).offer.family != subgraph_family) continue;
      std::vector<Subgraph> graphs;
      for (const Subgraph& original : subgraphs_of(*node)) {
        Graph subgraph = rewritten(*original, stages);
        (this->*then)(subgraph);
        graphs.push_back(as_subgraph(std::move(subgraph)));
      }
      replace_subgraphs(*node, std::move(graphs), rewriter);
      rewriter.finish_rewrite();
    }
    graph.sweep();
  }

  const Target& target_;
  const PipelineOptions& options_;
  PassRunner runner_;
  const Graph* root_ = nullptr;
  bool skips_optional_ = false;
};

}  // namespace

std::vector<PassReport> run_pipeline(Graph& graph, const Target& target, const PipelineOptions& options) {
  return Pipeline(target, options).compile(graph);
}

std::vector<PassReport> run_passes(Graph& graph, const Target& target,
                                   const std::vector<std::string>& names) {
  const Stage all = all_passes();
  PassRunner runner(target, true);
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &Pass::name);
    if (found == all.end())
      fail(ErrorKind::bad_input, "there is no pass '{}'; the passes are {}", name,
           fmt::format("{}", fmt::join(names_of(all), ", ")));
    const Pass* pass = *found;
    runner.run(graph, pass->rewrite != nullptr ? Stage{&passes::infer_shapes, pass} : Stage{pass});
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
