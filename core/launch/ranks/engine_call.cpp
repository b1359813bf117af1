#include "launch/ranks/engine_call.h"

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
  if (error) throw InputError("There is no folder for temporary files. Name one in TMPDIR.");
  return fs::absolute(folder);
}

Errand::Errand() {
  const fs::path parent = temporary_folder();
  std::string name = parent / "trainyard-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw FileError(parent, std::generic_category().message(errno) + ".");
  path_ = name;
}

Errand::~Errand() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void Errand::run(const std::vector<std::string>& arguments, int count, const std::function<void()>& on_tick) const {
  const RunLock lock(path_);
  fs::create_directories(rank_log(path_, 0).parent_path());
  Ranks ranks;
  Seats seats = Seats::open(count, count, kLoopbackAddress);
  ranks.start(arguments, path_, seats, &lock);
  for (auto deadline = Clock::time_point::max(); std::ssize(ranks.exits()) < count && Clock::now() < deadline;) {
    if (std::ranges::any_of(ranks.exits(), &RankExit::failed)) {
      deadline = std::min(deadline, Clock::now() + kFailureGrace);
    }
    on_tick();
    std::this_thread::sleep_for(kTick);
  }
  ranks.kill();
  if (const Cause cause = first_cause(path_, ranks)) throw std::runtime_error(cause.message);
}

}  // namespace trainyard
