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

/// The hub answered, and the answer is no. The message is a whole sentence for the user.
class HubRefusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct RemoteFile {
  std::string name;
  std::string commit;  ///< This and `etag` are safe to use as file names.
  std::string etag;
  std::optional<std::int64_t> bytes;  ///< Not every server says.
};

/// What the hub says about a file.
struct Lookup {
  std::optional<RemoteFile> file;
  /// Where there is none: the commit that is sure to lack it. Empty after a bare 404, which a mirror or a proxy may
  /// also give in passing.
  std::string lacking_commit;
};

/// One model's files on the hub. Passing faults are retried; what remains is a NetworkError or a HubRefusal.
class RemoteModel {
 public:
  RemoteModel(HubEnvironment hub, HubName name, ProgressSink progress)
      : hub_(std::move(hub)), name_(std::move(name)), progress_(std::move(progress)) {}

  /// If the caller `can_do_without` the hub, Unreachable is thrown at once.
  [[nodiscard]] Lookup look_up(const std::string& revision, const std::string& file, bool can_do_without = false) const;

  /// Completes `draft`, keeping the bytes that it already holds. `report` gets the draft's size as it grows.
  void download(const RemoteFile& file, const std::filesystem::path& draft,
                const std::function<void(std::int64_t)>& report) const;

  [[nodiscard]] HubRefusal not_found() const;

 private:
  [[nodiscard]] std::string url(const std::string& revision, const std::string& file) const;
  [[nodiscard]] HttpResponse send(HttpRequest request) const;
  [[nodiscard]] HttpResponse follow(HttpRequest request) const;
  [[noreturn]] void fail(const HttpResponse& response) const;
  void download_rest(const RemoteFile& file, const std::filesystem::path& draft,
                     const std::function<void(std::int64_t)>& report) const;

  HubEnvironment hub_;
  HubName name_;
  ProgressSink progress_;
};

}  // namespace trainyard
