#include "cli/train/stop_signals.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <initializer_list>

namespace graphmill {
namespace {

std::atomic<bool> is_signalled = false;

void catch_signal(int number, int flags) {
  struct sigaction action{};
  action.sa_handler = [](int) { is_signalled = true; };
  action.sa_flags = flags | SA_RESTART;
  sigaction(number, &action, nullptr);
}

bool is_ignored(int number) {
  struct sigaction action{};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

void catch_stop_signals() {
  // The handler serves once, so a second signal ends the process as usual.
  for (const int number : {SIGINT, SIGTERM}) catch_signal(number, SA_RESETHAND);
  // These come again without anyone's wish: a hang-up from both the shell and the kernel, SIGPIPE with each
  // write, and SIGXCPU each second. nohup ignores SIGHUP so that training goes on.
  for (const int number : {SIGHUP, SIGPIPE, SIGXCPU}) {
    if (!is_ignored(number)) catch_signal(number, 0);
  }
  // A file that grows past its limit is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool has_stop_signal() {
  return is_signalled;
}

bool is_terminal_gone() {
  return isatty(STDOUT_FILENO) == 0 && errno == EIO;
}

}  // namespace graphmill
