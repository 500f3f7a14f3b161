#include "cli/command_line.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/settings.h"
#include "base/machine.h"
#include "base/workers.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

constexpr std::array verbs = {&run_verb,     &train_verb,   &compile_verb, &bench_verb,
                              &inspect_verb, &explain_verb, &opt_verb};
constexpr int most_runs = 100'000'000;

constexpr const char* overview = R"(Examples:
  graphmill inspect model.onnx
  graphmill run model.onnx -i image=cat.npy -o results.npz
  graphmill bench model.onnx --shape image=1x3x224x224

`graphmill VERB --help` describes a verb's flags.
Exit status: 0 for success, 1 for a bad model, bad data or a failed run, 2 for a wrong command line.)";

using TakeValue = std::function<void(const std::string&)>;

[[noreturn]] void reject(std::string_view expected, std::string_view found) {
  throw UsageError(fmt::format("expected {}, found '{}'", expected, found));
}

// An empty text has no parts.
std::vector<std::string> split(const std::string& text, char separator) {
  if (text.empty()) return {};
  return absl::StrSplit(text, separator);
}

std::optional<int64_t> whole_number(std::string_view text, int64_t lowest, int64_t highest) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < lowest || number > highest) return std::nullopt;
  return number;
}

int parse_count(const std::string& text, int highest) {
  const std::optional<int64_t> count = whole_number(text, 1, highest);
  if (!count) reject(fmt::format("a whole number from 1 to {}", highest), text);
  return static_cast<int>(*count);
}

std::optional<Tensor> parse_scalar(const std::string& text) {
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "false")
    return Tensor::from_integers(ElementType::boolean, {}, {word == "true"});
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer))
    return Tensor::from_integers(ElementType::int64, {}, {integer});
  if (double real = 0; absl::SimpleAtod(text, &real))
    return Tensor::from_doubles(ElementType::float64, {}, {real});
  return std::nullopt;
}

void add_shape(const std::string& text, std::map<std::string, Dims>& shapes) {
  const auto shape = parse_fixed_shape(text);
  if (!shape) reject("NAME=SIZES, such as image=1x3x224x224", text);
  if (!shapes.insert(*shape).second) throw UsageError(fmt::format("'{}' is given twice", shape->first));
}

// Splits at the first `=`, since the value may hold more.
std::pair<std::string, std::string> name_and_value(const std::string& text, std::string_view form) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) reject(form, text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::vector<std::string> parse_passes(const std::string& text) {
  const std::vector<std::string_view> known = pass_names();
  std::vector<std::string> names = split(text, ',');
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    throw UsageError(
        fmt::format("'{}' is not a pass; the passes are {}", name, comma_list({known.begin(), known.end()})));
  }
  return names;
}

std::string file_name(const std::string& text) {
  if (text.empty()) reject("a file name", text);
  return text;
}

// Takes exactly one word, as it was typed: CLI11's own lists would split names and swallow MODEL.
CLI::Option* add_value(CLI::App& app, const std::string& flag, const char* value_name,
                       const std::string& help, const TakeValue& take) {
  const CLI::callback_t take_all = [flag, take](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) take(value);
    } catch (const std::exception& error) {
      throw UsageError(fmt::format("{}: {}", split(flag, ',').front(), error.what()));
    }
    return true;
  };
  return app.add_option(flag, take_all, help)->type_name(value_name);
}

void add_switch(CLI::App& app, const char* flag, const char* help, bool& setting) {
  app.add_flag_callback(flag, [&setting] { setting = true; }, help)->disable_flag_override();
}

void add_pin(const std::string& text, Options& options) {
  constexpr std::string_view form = "NAME=VALUE, with true, false, a number or a .npy file";
  const auto [name, value] = name_and_value(text, form);
  if (options.request.pins.contains(name) || options.pin_files.contains(name))
    throw UsageError(fmt::format("'{}' is given twice", name));
  if (absl::EndsWithIgnoreCase(value, ".npy")) {
    options.pin_files[name] = value;
  } else if (const std::optional<Tensor> scalar = parse_scalar(value)) {
    options.request.pins[name] = *scalar;
  } else {
    reject(form, text);
  }
}

void add_tensorflow_flags(CLI::App& app, ImportRequest& request) {
  add_value(app, "--step", "NODE",
            "A node to run for its effects, such as a training op, or a signature. Repeatable",
            [&](const std::string& value) { request.targets.push_back(value); })
      ->take_all()
      ->group("TensorFlow");
  add_value(app, "--init", "NODE",
            "Runs that node first, such as a variable initialiser. Repeatable, in order",
            [&](const std::string& value) { request.init_nodes.push_back(value); })
      ->take_all()
      ->group("TensorFlow");
  add_value(app, "--checkpoint", "PREFIX", "The variables' values. Default for x.meta: the prefix x",
            [&](const std::string& value) { request.checkpoint = file_name(value); })
      ->group("TensorFlow");
  add_value(app, "--signature", "KEY",
            "A SavedModel's signature, whose keys then name the inputs and outputs.\n"
            "Default: serving_default, or the only one",
            [&](const std::string& value) { request.signature = value; })
      ->group("TensorFlow");
}

// "0.5", "1/255" or "124,116,104".
std::vector<double> parse_channel_values(const std::string& text) {
  std::vector<double> values;
  for (const std::string& part : split(text, ',')) {
    const std::pair<std::string, std::string> fraction = absl::StrSplit(part, absl::MaxSplits('/', 1));
    double value = 0;
    double divisor = 1;
    const bool is_number = absl::SimpleAtod(fraction.first, &value) &&
                           (fraction.first == part || absl::SimpleAtod(fraction.second, &divisor));
    if (!is_number || !std::isfinite(value / divisor))
      reject("numbers or fractions, such as 1/255 or 124,116,104", text);
    values.push_back(value / divisor);
  }
  return values;
}

void add_photo_flags(CLI::App& app, PhotoOptions& photo) {
  add_value(app, "--size", "HEIGHTxWIDTH",
            "Stretches the photo to that size. Default: the input's, or else its own",
            [&](const std::string& value) {
              constexpr int longest_side = 16384;
              const std::vector<std::string> sides = split(value, 'x');
              if (sides.empty() || sides.size() > 2) reject("a size such as 224 or 480x640", value);
              photo.size = {parse_count(sides.front(), longest_side),
                            parse_count(sides.back(), longest_side)};
            })
      ->group("Photos");
  add_value(app, "--mean", "R,G,B",
            "Is taken from the pixels, which are 0 to 255. One value serves all channels",
            [&](const std::string& value) { photo.mean = parse_channel_values(value); })
      ->group("Photos");
  add_value(app, "--scale", "R,G,B", "Then multiplies them. Default: 1/255 for an input of floats, else 1",
            [&](const std::string& value) { photo.scale = parse_channel_values(value); })
      ->group("Photos");
}

void add_top_flags(CLI::App& app, Options& options) {
  add_value(app, "--top", "N", "Shows the N classes with the highest scores",
            [&](const std::string& value) { options.top = parse_count(value, largest_symbol_value); });
  add_value(app, "--labels", "FILE", "The classes' names, one a line. Implies --top 5",
            [&](const std::string& value) { options.labels_file = file_name(value); });
}

void add_common_flags(CLI::App& app, Options& options) {
  add_value(app, "MODEL", "",
            "An ONNX file; a TensorFlow .pb, .pbtxt or .meta file, or SavedModel folder;\na text graph "
            "(.gmir); or a compiled model (.gmill)",
            [&](const std::string& value) { options.model = file_name(value); })
      ->required();
  add_value(app, "-i", "NAME=FILE.npy",
            "Feeds an input, or an inner tensor, where the graph is then cut. Repeatable.\n"
            "A JPEG or PNG file will do too. FILE alone is enough for a model with one input",
            [&](const std::string& value) { options.feed_files.push_back(file_name(value)); })
      ->take_all();
  add_value(app, "--inputs", "FILE.npz", "Feeds each array in the file under its name. Repeatable",
            [&](const std::string& value) { options.feed_archives.push_back(file_name(value)); })
      ->take_all();
  add_value(app, "--text", "NAME=STRING", "Feeds a string. Repeated for one name, it feeds a list",
            [&](const std::string& value) {
              const auto [name, text] = name_and_value(value, "NAME=STRING");
              options.texts[name].push_back(text);
            })
      ->take_all();
  add_value(app, "--feed", "NAME",
            "An inner tensor that will be fed, where the graph is then cut. Repeatable",
            [&](const std::string& value) { options.request.feeds[value]; })
      ->take_all();
  add_value(app, "--pin", "NAME=VALUE",
            "Makes an input a constant: true, false, a number or a .npy file. Repeatable",
            [&](const std::string& value) { add_pin(value, options); })
      ->take_all();
  add_value(app, "--fetch", "NAME", "Any tensor to compute, in place of the model's outputs. Repeatable",
            [&](const std::string& value) { options.request.fetches.push_back(value); })
      ->take_all();
  add_value(app, "--shape", "NAME=1x3x224x224", "Fixes an input's shape at compile time. Repeatable",
            [&](const std::string& value) { add_shape(value, options.request.shapes); })
      ->take_all();
  add_value(app, "--threads", "N", fmt::format("Default: the cores available, here {}", options.threads),
            [&](const std::string& value) { options.threads = parse_count(value, most_threads); });
  add_switch(app, "--reference", "Only the passes that correctness needs, plain kernels and no buffer reuse",
             options.pipeline.reference);
  add_value(app, "--disable", "NAME",
            "Leaves out an optional pass or a kernel family, as `explain` names them. Repeatable",
            [&](const std::string& value) {
              check_disabled_names({value});
              options.pipeline.disabled.push_back(value);
            })
      ->take_all();
  add_switch(app, "--check-weights", "First compares all the weights of a .gmill file with their checksums",
             options.checks_weights);
  add_switch(app, "--json", "Prints one JSON object in place of the text", options.json);
}

void add_run_flags(CLI::App& app, Options& options) {
  add_value(app, "-o", "FILE.npz", "Saves the outputs under their names", [&](const std::string& value) {
    if (value.ends_with(".npy")) reject("a .npz file, which holds the outputs by name", value);
    options.output_file = file_name(value);
  });
}

void add_compile_flags(CLI::App& app, Options& options) {
  add_value(app, "-o", "FILE.gmill", "The file to write", [&](const std::string& value) {
    options.output_file = file_name(value);
  })->required();
  add_switch(app, "--portable",
             "Leaves out the part for this release and processor: a smaller file that loads more slowly",
             options.portable_only);
}

void add_train_flags(CLI::App& app, Options& options) {
  TrainingFlags& flags = options.training;
  const auto add_count = [&](const char* flag, const std::string& help, int64_t lowest, auto& setting) {
    add_value(app, flag, "N", help, [&setting, lowest](const std::string& value) {
      const int64_t count = whole_number(value, lowest, std::numeric_limits<int>::max()).value_or(-1);
      if (count < 0)
        reject(fmt::format("a whole number from {} to {}", lowest, std::numeric_limits<int>::max()), value);
      setting = count;
    });
  };
  const auto add_path = [&](const char* flag, const char* value_name, const char* help,
                            std::string& setting) {
    add_value(app, flag, value_name, help,
              [&setting](const std::string& value) { setting = file_name(value); });
  };
  add_count("--steps", "Stops after this many steps; with --resume, this many in all", 0, flags.steps);
  add_path("--data", "FILE.npz", "Feeds each array under its name, some rows in each step", flags.data_file);
  add_count("--batch", fmt::format("The rows in a step. Default: {}", TrainingFlags::default_batch), 1,
            flags.batch);
  add_count("--epochs", "The passes over --data, in all. Default: 1, or as many as --steps takes", 1,
            flags.epochs);
  add_count("--shuffle", "Gives each epoch another order, which follows from this seed", 0,
            flags.shuffle_seed);
  add_path("--logdir", "DIR", "Writes the graph's summaries there, for TensorBoard", flags.logdir);
  add_count("--summary-every", "Writes the summaries of every Nth step only", 1, flags.summary_every);
  add_path("--save-checkpoint", "PREFIX", "Writes a TensorFlow checkpoint at the end", flags.checkpoint);
  add_count("--checkpoint-every", "Also writes it after every Nth step", 1, flags.checkpoint_every);
  add_switch(app, "--resume", "Goes on from --save-checkpoint if it exists, to finish the same command",
             flags.resumes);
  add_run_flags(app, options);
  app.get_option("-o")->description("Saves the fetches under their names, or without any the variables");
}

void add_bench_flags(CLI::App& app, Options& options) {
  add_value(app, "--runs", "N", fmt::format("How many runs to time. Default: {}", options.runs),
            [&](const std::string& value) { options.runs = parse_count(value, most_runs); });
}

void add_opt_flags(CLI::App& app, Options& options) {
  add_value(app, "--passes", "A,B", "The passes to run, in order; \"\" for none. Default: the whole pipeline",
            [&](const std::string& value) { options.passes = parse_passes(value); });
  add_switch(app, "--elide-weights", "Writes ... for large constants; such text cannot be read back",
             options.elide_weights);
  add_value(app, "-o", "FILE.gmir", "Saves the text, and does not print it",
            [&](const std::string& value) { options.output_file = file_name(value); });
}

void add_verbs(CLI::App& app, Options& options) {
  for (const Verb* verb : verbs) {
    CLI::App& command = *app.add_subcommand(verb->name, verb->summary)->group("Verbs")->footer(verb->details);
    add_common_flags(command, options);
    add_tensorflow_flags(command, options.request);
    add_photo_flags(command, options.photo);
    if (verb == &run_verb) add_run_flags(command, options);
    if (verb == &run_verb) add_top_flags(command, options);
    if (verb == &compile_verb) add_compile_flags(command, options);
    if (verb == &train_verb) add_train_flags(command, options);
    if (verb == &bench_verb) add_bench_flags(command, options);
    if (verb == &opt_verb) add_opt_flags(command, options);
  }
  app.require_subcommand(0, 1);
  // Set last, so that the verbs do not inherit it. It lets a misspelt verb be reported as one.
  app.allow_extras();
}

const Verb& chosen_verb(const CLI::App& app) {
  std::vector<std::string> names;
  for (const Verb* verb : verbs) {
    if (app.got_subcommand(verb->name) && app.remaining().empty()) return *verb;
    names.emplace_back(verb->name);
  }
  const std::string expected = fmt::format("a verb ({})", comma_list(names));
  if (app.remaining().empty()) throw UsageError("expected " + expected);
  reject(expected, app.remaining().front());
}

[[noreturn]] void reject_with_hint(const CLI::App& app, const std::exception& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  throw UsageError(fmt::format("{}; see `graphmill {}--help`", error.what(),
                               chosen.empty() ? "" : chosen[0]->get_name() + " "));
}

// CLI11 wants the last word first. It would take the word after `--passes=` for that flag's value.
std::vector<std::string> words_for_parser(int argument_count, const char* const* arguments) {
  std::vector<std::string> words;
  for (int index = argument_count - 1; index > 0; --index) {
    const std::string_view word = arguments[index];
    if (word == "--passes=") {
      words.insert(words.end(), {"", "--passes"});
    } else {
      words.emplace_back(word);
    }
  }
  return words;
}

}  // namespace

Invocation parse_command_line(int argument_count, const char* const* arguments) {
  Invocation invocation;
  invocation.options.threads = available_threads();
  invocation.options.request.warn = [](const std::string& message) {
    std::fprintf(stderr, "graphmill: warning: %s\n", printable(message).c_str());
  };
  CLI::App app("Graphmill compiles neural networks and runs them on the CPU.", "graphmill");
  app.footer(overview);
  app.get_formatter()->label("SUBCOMMAND", "VERB");
  app.get_formatter()->label("Positionals", "Arguments");
  app.set_help_flag("-h,--help", "Prints this help");
  app.set_version_flag("--version", "graphmill " GRAPHMILL_VERSION)->description("Prints the version");
  add_verbs(app, invocation.options);
  try {
    app.parse(words_for_parser(argument_count, arguments));
    invocation.verb = &chosen_verb(app);
  } catch (const CLI::CallForHelp&) {
    invocation.text = app.help();
  } catch (const CLI::CallForVersion& version) {
    invocation.text = fmt::format("{}\n", version.what());
  } catch (const CLI::ParseError& error) {
    reject_with_hint(app, error);
  } catch (const UsageError& error) {
    reject_with_hint(app, error);
  }
  return invocation;
}

}  // namespace graphmill
