// Streams, dataset reads and the options of a run.
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "ops/state/variables.h"
#include "support/checked_run.h"
#include "support/compile_text.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

std::atomic<int> arrivals;

// Says whether another step of its kind ran at the same time.
const Op meet = {.name = "Meet",
                 .infer = [](TypeContext& context) { context.add_output({ElementType::boolean, Dims{}}); },
                 .kernel =
                     [](KernelContext& context) {
                       ++arrivals;
                       const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
                       while (arrivals < 2 && std::chrono::steady_clock::now() < deadline)
                         std::this_thread::yield();
                       *context.output().as<bool>() = arrivals == 2;
                     }};

// The sizes of the batches that are left, the next one last.
std::vector<int64_t>& batches_in(State& state) {
  return state.named<std::vector<int64_t>>("batches");
}

// Gives batches of ones.
const Op next_batch = {
    .name = "NextBatch",
    .required_inputs = 0,
    .max_inputs = 0,
    .infer =
        [](TypeContext& context) {
          context.add_output({ElementType::float32, Dims{context.resolve(Dim::symbol("batch"))}});
          context.add_output({ElementType::boolean, Dims{}});
        },
    .kernel =
        [](KernelContext& context) {
          batches_in(context.resources->state).pop_back();
          std::fill_n(context.output().as<float>(), context.output().size(), 1);
          *context.output(1).as<bool>() = false;
        },
    .has_effects = true,
    .peek_shapes = [](const Attributes&, const Resources& resources) -> std::optional<std::vector<Shape>> {
      State& state = resources.state;
      if (batches_in(state).empty()) return std::nullopt;
      return std::vector{Shape{batches_in(state).back()}};
    }};

Program compile_with_test_ops(const std::string& nodes, bool reference = false) {
  OpList ops = all_ops();
  ops.insert(ops.end(), {&meet, &next_batch});
  Graph graph = parse_graph("gmir 1\n" + nodes, ops);
  const Target target(reference);
  run_pipeline(graph, target, {.reference = reference, .verify = true});
  return plan(std::move(graph), target, !reference);
}

std::vector<Tensor> tensors(const std::vector<std::string>& texts) {
  std::vector<Tensor> parsed;
  parsed.reserve(texts.size());
  for (const std::string& text : texts) parsed.push_back(parse_tensor(text));
  return parsed;
}

template <typename Action>
std::optional<ErrorKind> kind_of_error(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

std::optional<Tensor>& variable_of(State& state, std::string_view name) {
  return state.named<Variable>(name).value;
}

TEST(Streams, RunSideBySide) {
  const Program program = compile_with_test_ops(R"(%x = Input() {type=float32[]}
%a = Meet(%x)
%b = Meet(%x) stream("side")
Output(%a) {name="a"}
Output(%b) {name="b"})");
  arrivals = 0;
  for (const Tensor& met : Executor(program, 2).run(tensors({"float32[]{1}"}))) EXPECT_TRUE(*met.as<bool>());
}

TEST(Streams, HaveNoEventThatOthersImplyAndNoThreadThatCouldNotHelp) {
  const Program program = compile_text(R"(%x = Input() {type=float32[2, 2]}
%a = Exp(%x)
%b = MatMul(%a, %a) stream("one")
%c = MatMul(%a, %b) stream("two")
%d = MatMul(%b, %c)
Output(%d) {name="y"})");
  ASSERT_EQ(program.steps.size(), 4);
  ASSERT_EQ(program.streams.size(), 3);
  for (int index = 1; index < 4; ++index) EXPECT_EQ(program.steps[index].waits, std::vector{index - 1});
  for (const Stream& stream : program.streams) EXPECT_FALSE(stream.wants_thread);
}

TEST(Streams, PlainKernelsJoinTheirNeighbours) {
  const Program program = compile_text(R"(%x = Input() {type=float32[2, 2, 2, 2]}
%before = Determinant(%x)
%labelled = Neg(%before) stream("side")
%after = Determinant(%labelled)
Output(%after) {name="y"})");
  for (const Step& step : program.steps) EXPECT_EQ(program.streams[step.stream].name, "side");
}

// Work on squares of a static or a late size, with views, variables and three labels.
std::string random_graph(std::mt19937& random) {
  std::string text = R"(%v0 = Input() {type=float32[8, 8]}
%v1 = Input() {type=float32[?, ?]}
%shape = Constant() {value=int64[2]{8, 8}}
%order0 = AssignVariable(%v0) {name="w0", type=float32[8, 8]}
%order1 = AssignVariable(%v0) {name="w1", type=float32[8, 8]}
)";
  std::array<std::string, 2> accesses = {"%order0", "%order1"};
  constexpr int count = 30;
  for (int index = 2; index < count; ++index) {
    const auto operand = [&] { return fmt::format("%v{}", index - 1 - (random() % std::min(index, 6))); };
    const auto label = [&] { return random() % 3 == 0 ? "" : fmt::format(" stream(\"s{}\")", random() % 3); };
    const std::string first = operand();
    const std::string second = operand();
    const size_t which = random() % 2;
    const std::string variable =
        fmt::format("{{name=\"w{}\", type=float32[8, 8]}} after({})", which, accesses[which]);
    const std::array<std::string, 6> nodes = {"Neg(" + first + ")",
                                              fmt::format("Sub({}, {})", first, second),
                                              fmt::format("MatMul({}, {})", first, second),
                                              "Reshape(" + first + ", %shape)",
                                              "ReadVariable() " + variable,
                                              "ReadVariable() " + variable};
    const size_t kind = random() % nodes.size();
    if (kind == 5) {
      accesses[which] = fmt::format("%set{}", index);
      text += fmt::format("%new{} = Add({}, {}){}\n", index, first, second, label());
      text += fmt::format("%set{0} = AssignVariable(%new{0}) {1}{2}\n", index, variable, label());
    }
    text += fmt::format("%v{} = {}{}\n", index, nodes[kind], label());
    if (index == count - 1 || random() % 6 == 0)
      text += fmt::format("Output(%v{0}) {{name=\"y{0}\"}}\n", index);
  }
  return text;
}

TEST(Streams, RandomGraphsPassTheCheckerAndGiveTheBitsOfOneThreadWithoutReuse) {
  std::mt19937 random(4);
  std::vector<double> values(64);
  for (double& value : values) value = (static_cast<double>(random() % 200) / 400) - 0.25;
  const Tensor square = Tensor::from_doubles(ElementType::float32, {8, 8}, values);
  const std::vector<Tensor> feeds = {square, square};
  for (int round = 0; round < 150; ++round) {
    const std::string text = random_graph(random);
    SCOPED_TRACE(text);
    Graph graph = parse_graph("gmir 1\n" + text, all_ops());
    run_pipeline(graph, Target(), {});
    const Program roomy = plan(std::move(graph), Target(), false);
    State state;
    State roomy_state;
    const std::vector<Tensor> wanted = Executor(roomy, 1).run(roomy_state, feeds);
    const Program program = compile_text(text);
    for (const std::vector<Tensor>& found :
         {checked_run(program, feeds), Executor(program, 4).run(state, feeds)}) {
      for (size_t index = 0; index < wanted.size(); ++index)
        ASSERT_TRUE(identical(found[index], wanted[index]));
    }
    for (const char* name : {"w0", "w1"})
      ASSERT_TRUE(identical(*variable_of(state, name), *variable_of(roomy_state, name)));
  }
}

const char* const endless_loop = R"(graph @test {
  %p = Input() {type=bool[]}
  Output(%p) {name="q"}
}
%endless = Input() {type=bool[]}
%fine = Input() {type=bool[]}
%check = Assert(%fine)
%y = While(%endless) {graphs=[@test, @test]} stream("side")
Output(%y) {name="y"})";

TEST(Streams, CancellingStopsALoopAndTheExecutorWorksAfterwards) {
  for (const bool reference : {false, true}) {
    const Program program = compile_with_test_ops(endless_loop, reference);
    for (const int threads : {1, 2}) {
      Executor executor(program, threads);
      int polls = 0;
      const auto is_cancelled = [&, caller = std::this_thread::get_id()] {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        return ++polls > 5;
      };
      EXPECT_EQ(
          kind_of_error([&] { executor.run(tensors({"bool[]{true}", "bool[]{true}"}), {is_cancelled}); }),
          ErrorKind::cancelled);
      EXPECT_EQ(print_tensor(executor.run(tensors({"bool[]{false}", "bool[]{true}"}))[0]), "bool[]{false}");
    }
  }
}

TEST(Streams, AnErrorStopsALoopOnAnotherStream) {
  const Program program = compile_text(endless_loop);
  Executor executor(program, 2);
  EXPECT_EQ(error_of([&] { executor.run(tensors({"bool[]{true}", "bool[]{false}"})); }),
            "node 'check' (Assert): the assertion failed");
  EXPECT_EQ(executor.run(tensors({"bool[]{false}", "bool[]{true}"})).size(), 1);
}

const char* const counted_step = R"(%flag = Input() {type=bool[]}
%one = Constant() {value=float32[]{1}}
%old = ReadVariable() {name="steps", type=float32[]} stream("side")
%new = Add(%old, %one) stream("side")
%set = AssignVariable(%new) {name="steps", type=float32[]} after(%old) stream("side")
%end = EndOfSequence(%flag)
)";

TEST(EndOfData, LeavesVariablesAsTheyWere) {
  // The Switch hands the whole graph to the token interpreter.
  for (const char* frames :
       {"", "%no, %yes = Switch(%one, %flag)\n%merged, %side = Merge(%no, %yes) target"}) {
    for (const bool reference : {false, true}) {
      const Program program = compile_with_test_ops(std::string(counted_step) + frames, reference);
      State state;
      variable_of(state, "steps") = parse_tensor("float32[]{0}");
      Executor executor(program, 2);
      for (const char* count : {"float32[]{1}", "float32[]{2}", "float32[]{3}"}) {
        executor.run(state, tensors({"bool[]{false}"}));
        EXPECT_EQ(kind_of_error([&] { executor.run(state, tensors({"bool[]{true}"})); }),
                  ErrorKind::end_of_data);
        EXPECT_EQ(print_tensor(*variable_of(state, "steps")), count);
      }
    }
  }
}

TEST(EndOfData, EachBatchBindsItsOwnSize) {
  const Program program = compile_with_test_ops(R"(%batch, %flag = NextBatch()
%end = EndOfSequence(%flag)
%y = Neg(%batch)
Output(%y) {name="y"})");
  for (const Step& step : program.steps) EXPECT_FALSE(step.is_late);
  State state;
  batches_in(state) = {1, 2, 2};
  Executor executor(program, 1);
  executor.bind(state, {});
  for (const char* batch : {"float32[2]{-1, -1}", "float32[2]{-1, -1}", "float32[1]{-1}"})
    EXPECT_EQ(print_tensor(executor.run(state, {})[0]), batch);
  EXPECT_EQ(kind_of_error([&] { executor.run(state, {}); }), ErrorKind::end_of_data);
  batches_in(state) = {3};
  EXPECT_EQ(executor.run(state, {})[0].size(), 3);
}

TEST(RunOptions, SummariesComeBesideTheResults) {
  const Program program = compile_text(R"(%x = Input() {type=float32[]}
%a = Neg(%x)
%y = Add(%a, %a)
Output(%y) {name="y"}
Output(%a) {name="loss", summary=scalar})");
  std::vector<Summary> summaries;
  const std::vector<Tensor> results =
      Executor(program, 1).run(tensors({"float32[]{2}"}), {.summaries = &summaries});
  ASSERT_EQ(results.size(), 1);
  ASSERT_EQ(summaries.size(), 1);
  EXPECT_EQ(summaries[0].name, "loss");
  EXPECT_EQ(print_tensor(summaries[0].value), "float32[]{-2}");
}

TEST(RunOptions, ResultsGoToTheCallersBuffersEvenOverAFeed) {
  const Program program = compile_text(R"(%x = Input() {type=float32[2, 2]}
%square = MatMul(%x, %x)
%negated = Neg(%x)
Output(%square) {name="square"}
Output(%negated) {name="negated"}
Output(%x) {name="same"})");
  const std::vector<Tensor> memory = tensors({"float32[2, 2]{1, 2, 3, 4}", "float32[2, 2]{0, 0, 0, 0}"});
  const std::span feeds = std::span(memory).first(1);
  std::vector<TensorView> buffers = {memory[0], memory[1], {}};
  Executor executor(program, 1);
  const std::vector<Tensor> results = executor.run(feeds, {.result_buffers = buffers});
  EXPECT_EQ(print_tensor(memory[0]), "float32[2, 2]{7, 10, 15, 22}");
  EXPECT_EQ(print_tensor(memory[1]), "float32[2, 2]{-1, -2, -3, -4}");
  EXPECT_EQ(results[1].data, memory[1].data);
  EXPECT_EQ(print_tensor(results[2]), "float32[2, 2]{1, 2, 3, 4}");

  const auto complaint = [&] { return error_of([&] { executor.run(feeds, {.result_buffers = buffers}); }); };
  buffers[2] = memory[1];
  EXPECT_EQ(complaint(), "the buffer of output 'same' overlaps another output's");
  buffers[1].shape = {4};
  EXPECT_EQ(complaint(), "output 'negated' is float32[2, 2], but its buffer is float32[4]");
}

}  // namespace
}  // namespace graphmill
