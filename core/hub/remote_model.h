#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "hub/environment.h"
#include "hub/http.h"

namespace trainyard {

/// The hub answered, and the answer is no. The message is a whole sentence for the user.
class HubRefusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct RemoteFile {
  std::string name;
  std::string commit;  ///< This and `etag` are safe to use as file names.
  std::string etag;
  std::int64_t bytes = 0;
};

/// One model's files on the hub. Passing faults are retried; what remains is a NetworkError or a HubRefusal.
class RemoteModel {
 public:
  RemoteModel(HubEnvironment hub, std::string name) : hub_(std::move(hub)), name_(std::move(name)) {}

  /// Empty if that revision has no such file.
  [[nodiscard]] std::optional<RemoteFile> look_up(const std::string& revision, const std::string& file) const;

  /// Completes `draft`, keeping the bytes that it already holds. `report` gets the draft's size as it grows.
  void download(const RemoteFile& file, const std::filesystem::path& draft,
                const std::function<void(std::int64_t)>& report) const;

  [[nodiscard]] HubRefusal not_found() const;

 private:
  [[nodiscard]] std::string url(const std::string& revision, const std::string& file) const;
  [[nodiscard]] HttpResponse follow(HttpRequest request) const;
  [[noreturn]] void fail(const HttpResponse& response) const;
  void download_rest(const RemoteFile& file, const std::filesystem::path& draft,
                     const std::function<void(std::int64_t)>& report) const;

  HubEnvironment hub_;
  std::string name_;
};

}  // namespace trainyard
