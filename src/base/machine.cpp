#include "base/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/ranks/launcher.h"
#include "base/workers.h"

namespace graphmill {
namespace {

// An unlimited quota reads "max" in version 2 and -1 in version 1.
int threads_for_quota(std::istream& quota_file, std::istream& period_file) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(quota_file >> quota) || !(period_file >> period) || quota <= 0 || period <= 0) return max_threads;
  return static_cast<int>(std::min<std::int64_t>((quota + period - 1) / period, max_threads));
}

int threads_allowed_by_cgroup() {
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  int threads = threads_for_quota(quota, period);
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (!line.starts_with("0::")) continue;
    // Each enclosing group's quota binds too.
    std::filesystem::path group = "/sys/fs/cgroup";
    for (const auto& part : std::filesystem::path(line.substr(3))) {
      group /= part.relative_path();
      std::ifstream limit(group / "cpu.max");
      threads = std::min(threads, threads_for_quota(limit, limit));
    }
  }
  return threads;
}

int cores_of(pid_t process) {
  cpu_set_t cores;
  return sched_getaffinity(process, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

int available_threads() {
  const int own = cores_of(0);
  const int quota = threads_allowed_by_cgroup();
  const std::optional<Launch> launch = find_launch();
  if (!launch) return std::min(own, quota);
  // Ranks that are not bound, or are bound to a socket, share their cores. The launcher has those of all.
  const int of_all_ranks = std::min(std::max(own, cores_of(getppid())), quota);
  return std::clamp(of_all_ranks / launch->ranks_on_this_machine, 1, own);
}

// getrusage would count what the parent process had when it started this one.
std::size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::size_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace graphmill
