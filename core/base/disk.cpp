#include "base/disk.h"

#include <fmt/format.h>

#include "base/files.h"
#include "base/format.h"

namespace trainyard {

fs::path nearest_existing(const fs::path& path) {
  std::error_code unreadable;
  fs::path nearest = fs::absolute(path);
  while (!fs::exists(nearest, unreadable) && nearest.has_relative_path()) nearest = nearest.parent_path();
  return nearest;
}

std::int64_t free_bytes(const fs::path& path) {
  return static_cast<std::int64_t>(fs::space(nearest_existing(path)).available);
}

std::optional<std::string> disk_space_problem(const fs::path& path, const std::string& what, std::int64_t bytes) {
  const std::int64_t available = free_bytes(path);
  if (available >= bytes) return std::nullopt;
  return fmt::format("{} takes {}, but this disk has {} free.", what, describe_bytes(bytes), describe_bytes(available));
}

}  // namespace trainyard
