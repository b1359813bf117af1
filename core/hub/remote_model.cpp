#include "hub/remote_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <thread>
#include <utility>

#include "base/files.h"
#include "hub/digest.h"

namespace trainyard {
namespace {

constexpr int kAttempts = 4;
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr int kMostRedirects = 10;

/// Calls `attempt` until it succeeds, or has failed kAttempts times in a row without raising `gained()`.
void with_retries(const std::function<void()>& attempt, const std::function<std::int64_t()>& gained) {
  std::int64_t best = gained();
  for (int failures = 0;; ++failures) {
    try {
      attempt();
      return;
    } catch (const NetworkError&) {
      if (const std::int64_t now = gained(); now > best) {
        best = now;
        failures = 0;
      }
      if (failures + 1 == kAttempts) throw;
    }
    std::this_thread::sleep_for(kFirstPause * (1U << static_cast<unsigned>(failures)));
  }
}

/// The scheme, host and port.
std::string_view origin(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  return url.substr(0, url.find('/', scheme_end == std::string_view::npos ? 0 : scheme_end + 3));
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; });
}

/// Large files are kept on another host, and the hub describes them in its redirect.
bool describes_linked_file(const HttpResponse& response) {
  return response.headers.contains("x-linked-etag") && response.headers.contains("x-linked-size");
}

RemoteFile describe(const std::string& name, const HttpResponse& response) {
  const auto either = [&](const std::string& linked, const std::string& own) {
    return response.header(response.headers.contains(linked) ? linked : own);
  };
  RemoteFile file{name, response.header("x-repo-commit"), either("x-linked-etag", "etag"), -1};
  if (file.etag.starts_with("W/")) file.etag.erase(0, 2);
  std::erase(file.etag, '"');
  const std::string size = either("x-linked-size", "content-length");
  std::from_chars(size.data(), std::to_address(size.end()), file.bytes);
  if (!is_plain_name(file.commit) || !is_plain_name(file.etag) || file.bytes < 0) {
    throw NetworkError("the answer lacks a model hub's headers, so a proxy or a sign-in page may be in the way");
  }
  return file;
}

/// A server may ignore the range and send the whole file.
bool continues_at(const HttpResponse& response, std::int64_t offset) {
  if (response.status != 206) return false;
  if (response.header("content-range").starts_with(fmt::format("bytes {}-", offset))) return true;
  throw NetworkError("the server sent another part of the file than the one asked for");
}

std::int64_t size_or_zero(const fs::path& path) {
  return fs::exists(path) ? static_cast<std::int64_t>(fs::file_size(path)) : 0;
}

}  // namespace

std::optional<RemoteFile> RemoteModel::look_up(const std::string& revision, const std::string& file) const {
  std::optional<RemoteFile> found;
  const auto ask = [&] {
    const HttpResponse response = follow({.url = url(revision, file), .longest_silence = hub_.lookup_timeout});
    // Mirrors answer with a bare 404.
    const std::string code = response.header("x-error-code");
    if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return;
    if (!response.succeeded() && response.redirect.empty()) fail(response);
    found = describe(file, response);
  };
  with_retries(ask, [] { return 0; });
  return found;
}

void RemoteModel::download(const RemoteFile& file, const fs::path& draft,
                           const std::function<void(std::int64_t)>& report) const {
  if (size_or_zero(draft) > file.bytes) fs::remove(draft);
  with_retries([&] { download_rest(file, draft, report); }, [&] { return size_or_zero(draft); });
}

void RemoteModel::download_rest(const RemoteFile& file, const fs::path& draft,
                                const std::function<void(std::int64_t)>& report) const {
  File output = File::append(draft);
  std::int64_t held = output.size();
  bool begun = false;
  const auto receive = [&](const HttpResponse& response, std::string_view piece) {
    if (!std::exchange(begun, true) && !continues_at(response, held)) {
      fs::resize_file(draft, 0);
      held = 0;
    }
    if (held + std::ssize(piece) > file.bytes) {
      fs::resize_file(draft, 0);
      throw NetworkError(fmt::format("{} is longer than the {} bytes announced", file.name, file.bytes));
    }
    output.write(piece);
    held += std::ssize(piece);
    report(held);
  };

  report(held);
  if (held < file.bytes) {
    const HttpResponse response = follow({.url = url(file.commit, file.name),
                                          .longest_silence = hub_.download_timeout,
                                          .first_byte = held,
                                          .receive = receive});
    if (!response.succeeded()) fail(response);
  }
  // A cut connection is an error of its own. An answer that is whole and yet short was some other document.
  if (held != file.bytes) {
    fs::resize_file(draft, 0);
    throw NetworkError(fmt::format("{} ended after {} of {} bytes", file.name, held, file.bytes));
  }
  if (!agrees_with_etag(draft, file.etag)) {
    fs::resize_file(draft, 0);
    throw NetworkError(fmt::format("{} arrived damaged: its hash is not {}", file.name, file.etag));
  }
  output.sync();
  output.close();
}

HubRefusal RemoteModel::not_found() const {
  return HubRefusal{fmt::format(
      "{} is neither a folder here nor a model at {}. Check the spelling; for a private model, set HF_TOKEN.", name_,
      hub_.endpoint)};
}

std::string RemoteModel::url(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", hub_.endpoint, name_, revision, escape_for_url(file));
}

HttpResponse RemoteModel::follow(HttpRequest request) const {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    request.bearer_token = origin(request.url) == origin(hub_.endpoint) ? hub_.token : std::nullopt;
    HttpResponse response = send_request(request);
    if (response.redirect.empty() || (!request.receive && describes_linked_file(response))) return response;
    request.url = response.redirect;
  }
  throw NetworkError("too many redirects");
}

void RemoteModel::fail(const HttpResponse& response) const {
  const int status = response.status;
  const std::string code = response.header("x-error-code");
  const std::string detail = response.header("x-error-message");
  const std::string answer = fmt::format("HTTP {}{}{}", status, detail.empty() ? "" : ": ", detail);
  if (status >= 500 || status == 408 || status == 429) throw NetworkError(answer);
  if (code == "GatedRepo") {
    throw HubRefusal(
        fmt::format("{0} is gated. Accept its terms at {1}/{0}, and set HF_TOKEN to a token of that account.", name_,
                    hub_.endpoint));
  }
  if (code == "RevisionNotFound") {
    throw HubRefusal(
        fmt::format("The revision of {} that was asked for is not at {}. Delete the model's folder in {} "
                    "to get the current one.",
                    name_, hub_.endpoint, hub_.cache.string()));
  }
  if (status == 401 && hub_.token && code != "RepoNotFound") {
    throw HubRefusal(fmt::format("{} did not accept the access token for {} ({}). Check the name and HF_TOKEN.",
                                 hub_.endpoint, name_, answer));
  }
  // Without a token the hub says 401 for a model that does not exist, so as not to reveal private ones.
  if (status == 401 || code == "RepoNotFound") throw not_found();
  throw HubRefusal(fmt::format("{} refused {} ({}). Check the name and your access to it, or use a model folder.",
                               hub_.endpoint, name_, answer));
}

}  // namespace trainyard
