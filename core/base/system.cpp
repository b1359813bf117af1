#include "base/system.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/memory_limits.h"

namespace trainyard {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

int usable_cores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;

  // Without a quota the first word is "max", and the extraction fails.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, static_cast<int>((quota + period - 1) / period));
  }
  return std::max(cores, 1);
}

std::int64_t usable_memory_bytes() {
  const std::int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  return std::min(installed, cgroup_memory_limit().value_or(installed));
}

std::int64_t peak_resident_bytes() {
  // getrusage() would include the peak that this process inherited from its parent.
  std::ifstream status("/proc/self/status");
  std::int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) break;
  }
  return kibibytes * 1024;
}

std::filesystem::path sibling_path(const std::string& name) {
  if (const auto folder = environment("TRAINYARD_BIN_DIR")) return std::filesystem::path(*folder) / name;
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

}  // namespace trainyard
