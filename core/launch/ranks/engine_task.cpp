#include "launch/ranks/engine_task.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/stopwatch.h"
#include "launch/ranks/failure_cause.h"
#include "run/run_folder.h"

namespace trainyard {

fs::path temporary_folder() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  if (error) throw InputError("There is no folder for temporary files. Set TMPDIR to an existing folder.");
  return fs::absolute(folder);
}

EngineTask::EngineTask() {
  const fs::path parent = temporary_folder();
  std::string name = parent / "trainyard-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw FileError(parent, std::generic_category().message(errno) + ".");
  path_ = name;
}

EngineTask::~EngineTask() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void EngineTask::run(const std::vector<std::string>& arguments, int count, const std::function<void()>& on_tick) const {
  const RunLock lock(path_);
  fs::create_directories(rank_log(path_, 0).parent_path());
  Ranks ranks;
  RankAssignment assignment = RankAssignment::open(count, count, kLoopbackAddress);
  ranks.start(arguments, path_, assignment, &lock);
  for (auto deadline = Clock::time_point::max(); std::ssize(ranks.exits()) < count && Clock::now() < deadline;) {
    if (std::ranges::any_of(ranks.exits(), &RankExit::failed)) {
      deadline = std::min(deadline, Clock::now() + kFailureGrace);
    }
    on_tick();
    std::this_thread::sleep_for(kPollInterval);
  }
  ranks.kill();
  if (const FailureCause cause = find_root_cause(path_, ranks)) throw TypedError(cause.error);
}

}  // namespace trainyard
