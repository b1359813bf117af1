#include "base/memory_limits.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace trainyard {
namespace {

namespace fs = std::filesystem;

bool lists_memory(const std::string& comma_list) {
  return ("," + comma_list + ",").find(",memory,") != std::string::npos;
}

/// Reads this process's cgroup from a line such as "4:memory:/slurm/job_7" (v1) or "0::/user.slice" (v2).
std::optional<fs::path> own_group(const fs::path& root, bool is_v1) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, group;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (is_v1 ? lists_memory(controllers) : controllers.empty()) return group;
  }
  return std::nullopt;
}

/// The folders of this process's cgroup and its ancestors under the mount that one line of mountinfo describes.
std::vector<fs::path> groups_in_mount(const fs::path& root, const std::string& line) {
  std::istringstream words(line);
  const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
  // The fields are two IDs, a device, the mount's root, the mount point, options, "-", the type, the source and more
  // options.
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 4) return {};
  const bool is_v1 = dash[1] == "cgroup" && lists_memory(dash[3]);
  const std::optional<fs::path> own = is_v1 || dash[1] == "cgroup2" ? own_group(root, is_v1) : std::nullopt;
  if (!own) return {};
  // In a container, the mount's root is the container's own cgroup.
  const fs::path below = own->lexically_relative(fields[3]);
  if (below.empty() || *below.begin() == "..") return {};
  std::vector groups = {root / fs::path(fields[4]).relative_path()};
  for (const fs::path& name : below) groups.push_back(groups.back() / name);
  return groups;
}

std::optional<std::int64_t> soft_limit(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  const bool is_set = ::getrlimit(resource, &limit) == 0 &&
                      limit.rlim_cur < static_cast<rlim_t>(std::numeric_limits<std::int64_t>::max());
  return is_set ? std::optional<std::int64_t>(limit.rlim_cur) : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> cgroup_memory_limit(const fs::path& root) {
  std::optional<std::int64_t> lowest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    for (const fs::path& group : groups_in_mount(root, line)) {
      // Above memory.high a process is not killed, but throttled almost to a halt. Without a limit, v2's files say
      // "max".
      for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        if (std::int64_t limit = 0; std::ifstream(group / file) >> limit)
          lowest = std::min(limit, lowest.value_or(limit));
      }
      // In v1, this includes the groups above the mount.
      std::ifstream stats(group / "memory.stat");
      std::int64_t limit = 0;
      for (std::string name; stats >> name >> limit;) {
        if (name == "hierarchical_memory_limit") lowest = std::min(limit, lowest.value_or(limit));
      }
    }
  }
  return lowest;
}

std::optional<std::int64_t> address_space_limit() { return soft_limit(RLIMIT_AS); }

std::optional<std::int64_t> data_limit() { return soft_limit(RLIMIT_DATA); }

}  // namespace trainyard
