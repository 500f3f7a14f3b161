#include "cli/command.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "api/start_limits.h"
#include "base/error.h"
#include "cli/command_line.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail(ErrorKind::io, "cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

int report_error(std::string_view message, int status) {
  std::fprintf(stderr, "graphmill: error: %s\n", printable(message).c_str());
  return status;
}

}  // namespace

int run_command(int argument_count, const char* const* arguments) {
  try {
    const Invocation invocation = parse_command_line(argument_count, arguments);
    const StartLimits limits(invocation.options.limits);
    print(invocation.verb != nullptr ? invocation.verb->act(invocation.options) : invocation.text);
    return 0;
  } catch (const UsageError& error) {
    return report_error(error.what(), usage_status);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory", failure_status);
  } catch (const std::exception& error) {
    return report_error(error.what(), failure_status);
  }
}

}  // namespace graphmill
