#include "report/profile_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/formatting.h"

namespace graphmill {
namespace {

constexpr size_t max_steps = 25;

std::string rate(double value) {
  return value > 0 ? fmt::format("{:7.1f}", value) : "      -";
}

std::vector<std::string> figures(const StepCost& cost, const StepCost& total) {
  return {fmt::format("{:9.3f}", cost.milliseconds),
          fmt::format("{:5.1f}%", total.milliseconds > 0 ? 100 * cost.milliseconds / total.milliseconds : 0),
          fmt::format("{:6.0f}", cost.calls), rate(cost.gigaflops_per_second()),
          rate(cost.gigabytes_per_second())};
}

// Inputs after the second are biases and the like.
std::string shapes_of(const StepCost& cost) {
  std::string text;
  for (size_t index = 0; index < std::min<size_t>(cost.input_shapes.size(), 2); ++index)
    text += to_string(cost.input_shapes[index]) + " ";
  text += "> " + to_string(cost.output_shapes.front());
  std::string compact;
  for (size_t index = 0; index < text.size(); ++index) {
    compact += text[index] == ',' ? 'x' : text[index];
    if (text[index] == ',') ++index;
  }
  return compact;
}

std::string sources_of(const Step& step) {
  const size_t count = step.sources.size();
  return count > 1 ? fmt::format("{} (+{})", name_of(step), count - 1) : std::string(name_of(step));
}

}  // namespace

std::string_view name_of(const Step& step) {
  return step.sources.empty() ? step.op->name : step.sources.front();
}

std::string describe_profile(const Profile& profile) {
  const StepCost total = profile.total();
  const std::vector<StepCost> costs = profile.costliest();
  const size_t shown = std::min(costs.size(), max_steps);
  const std::vector<std::string> headings = {"       ms", " share", " calls", "GFLOP/s", "   GB/s", "kernel"};

  Rows steps = {headings};
  steps.back().insert(steps.back().end(), {"op", "shapes", "node"});
  for (const StepCost& cost : std::span(costs).first(shown)) {
    std::vector<std::string>& row = steps.emplace_back(figures(cost, total));
    row.insert(row.end(), {cost.step->family, std::string(cost.step->op->name), shapes_of(cost),
                           sources_of(*cost.step)});
  }
  Rows families = {headings};
  for (const auto& [family, cost] : profile.families())
    families.emplace_back(figures(cost, total)).push_back(family);
  families.emplace_back(figures(total, total)).emplace_back("all");
  return fmt::format(
      "{}\n{}\nArithmetic: {:.4g} GFLOP a run\n",
      table(fmt::format("The costliest {} of {}, as means of {}", shown, counted(costs.size(), "step"),
                        counted(profile.runs(), "profiled run")),
            steps),
      table("By kernel family", families), total.work.flops / 1e9);
}

}  // namespace graphmill
