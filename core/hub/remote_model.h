#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/progress.h"
#include "hub/environment.h"
#include "hub/http.h"
#include "hub/hub_name.h"

namespace trainyard {

/// The hub rejected a request, and retrying will not help. The message is a full sentence for the user.
class HubError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct RemoteFile {
  std::string name;
  std::string commit;  ///< `commit` and `etag` are validated, so they are safe as file names.
  std::string etag;
  std::optional<std::int64_t> bytes;  ///< Some servers send no size.
};

/// The result of a metadata request for one file.
struct Lookup {
  std::optional<RemoteFile> file;
  /// If the file is missing, the commit at which the hub confirmed that. Empty after a bare 404, which a mirror or
  /// proxy may return temporarily.
  std::string missing_at_commit;
};

/// Client for one model repo on the hub. Retries transient errors, then throws NetworkError or HubError.
class RemoteModel {
 public:
  RemoteModel(HubEnvironment hub, HubName name, ProgressSink progress)
      : hub_(std::move(hub)), name_(std::move(name)), progress_(std::move(progress)) {}

  /// Requests a file's metadata. With `is_optional`, ConnectionError is thrown without retrying.
  [[nodiscard]] Lookup look_up(const std::string& revision, const std::string& file, bool is_optional = false) const;

  /// Downloads into `partial`, resuming after the bytes already there. `report` receives its size as it grows.
  void download(const RemoteFile& file, const std::filesystem::path& partial,
                const std::function<void(std::int64_t)>& report) const;

  [[nodiscard]] HubError not_found() const;

 private:
  [[nodiscard]] std::string url(const std::string& revision, const std::string& file) const;
  [[nodiscard]] HttpResponse send(HttpRequest request) const;
  [[nodiscard]] HttpResponse follow(HttpRequest request) const;
  [[noreturn]] void fail(const HttpResponse& response) const;
  void download_rest(const RemoteFile& file, const std::filesystem::path& partial,
                     const std::function<void(std::int64_t)>& report) const;

  HubEnvironment hub_;
  HubName name_;
  ProgressSink progress_;
};

}  // namespace trainyard
