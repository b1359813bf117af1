#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace trainyard {

/// Absolute. Throws InputError if there is none.
std::filesystem::path temporary_folder();

/// Work for ranks that is no run. It has a temporary folder in a run folder's place, which goes when this does.
class Errand {
 public:
  Errand();
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Waits for `count` engines, and throws the first cause if one fails. `on_tick` may throw to end them.
  void run(const std::vector<std::string>& arguments, int count, const std::function<void()>& on_tick) const;

 private:
  std::filesystem::path path_;
};

}  // namespace trainyard
