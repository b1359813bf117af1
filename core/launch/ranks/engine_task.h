#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace trainyard {

/// The absolute path of the system's temporary folder. Throws InputError if there is none.
std::filesystem::path temporary_folder();

/// Runs engine ranks for a task that is not a training run, such as `verify` or `doctor`. A temporary folder takes the
/// place of the run folder, and is deleted with this object.
class EngineTask {
 public:
  EngineTask();
  EngineTask(const EngineTask&) = delete;
  EngineTask& operator=(const EngineTask&) = delete;
  ~EngineTask();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Starts `count` ranks and waits for them. If one fails, throws the root cause. `on_tick` may throw to kill them.
  void run(const std::vector<std::string>& arguments, int count, const std::function<void()>& on_tick) const;

 private:
  std::filesystem::path path_;
};

}  // namespace trainyard
