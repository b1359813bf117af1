#include "launch/ranks/detach.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"

namespace trainyard {

void leave_terminal(const fs::path& log_file, const std::set<int>& kept_descriptors) {
  ::setsid();
  {
    const File nothing = File::open("/dev/null");
    const File log = File::append(log_file);
    ::dup2(nothing.descriptor(), STDIN_FILENO);
    ::dup2(log.descriptor(), STDOUT_FILENO);
    ::dup2(log.descriptor(), STDERR_FILENO);
  }
  // Whoever reads a pipe that we inherited would wait for the whole run to end.
  int first = STDERR_FILENO + 1;
  for (const int kept : kept_descriptors) {
    if (kept > first) ::close_range(first, kept - 1, 0);
    first = std::max(first, kept + 1);
  }
  ::close_range(first, ~0U, 0);
}

}  // namespace trainyard
