#include "hub/remote_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/files.h"
#include "hub/digest.h"
#include "hub/retries.h"

namespace trainyard {
namespace {

constexpr int kMaxRedirects = 20;

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; });
}

/// Large files are stored on a CDN, and the hub then puts their metadata in the redirect.
bool has_file_metadata(const HttpResponse& redirect, const HubEnvironment& hub) {
  return redirect.headers.contains("x-repo-commit") &&
         (redirect.headers.contains("x-linked-etag") ||
          (redirect.headers.contains("etag") && !hub.trusts(redirect.redirect)));
}

std::optional<std::int64_t> content_size(const HttpResponse& response) {
  const std::string encoding = response.header("content-encoding");
  const bool body_is_file = response.succeeded() && (encoding.empty() || encoding == "identity");
  std::string digits = response.header("x-linked-size");
  if (digits.empty() && body_is_file) digits = response.header("content-length");
  std::int64_t bytes = -1;
  std::from_chars(digits.data(), std::to_address(digits.end()), bytes);
  return bytes < 0 ? std::nullopt : std::optional(bytes);
}

RemoteFile read_metadata(const std::string& name, const HttpResponse& response) {
  const std::string etag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  RemoteFile file{name, response.header("x-repo-commit"), etag, content_size(response)};
  if (file.etag.starts_with("W/")) file.etag.erase(0, 2);
  std::erase(file.etag, '"');
  if (!is_plain_name(file.commit) || !is_plain_name(file.etag)) {
    throw NetworkError("the response lacks the hub's headers, so a proxy or a sign-in page may be in the way");
  }
  return file;
}

/// A server may ignore the range and send the whole file.
bool continues_at(const HttpResponse& response, std::int64_t offset) {
  if (response.status != 206) return false;
  if (response.header("content-range").starts_with(fmt::format("bytes {}-", offset))) return true;
  throw NetworkError("the server sent a different byte range from the one requested");
}

std::int64_t size_or_zero(const fs::path& path) {
  return fs::exists(path) ? static_cast<std::int64_t>(fs::file_size(path)) : 0;
}

}  // namespace

Lookup RemoteModel::look_up(const std::string& revision, const std::string& file, bool is_optional) const {
  Lookup result;
  std::exception_ptr unreachable;
  const auto ask = [&] {
    HttpResponse response;
    try {
      response = follow({.url = url(revision, file), .timeout = hub_.lookup_timeout});
    } catch (const ConnectionError&) {
      if (!is_optional) throw;
      unreachable = std::current_exception();
      return;
    }
    const std::string code = response.header("x-error-code");
    if (code == "EntryNotFound") {
      result.missing_at_commit = response.header("x-repo-commit");
    } else if (response.succeeded() || !response.redirect.empty()) {
      result.file = read_metadata(file, response);
    } else if (response.status != 404 || !code.empty()) {
      fail(response);
    }
  };
  with_retries(ask, [] { return 0; }, progress_);
  if (unreachable) std::rethrow_exception(unreachable);
  return result;
}

void RemoteModel::download(const RemoteFile& file, const fs::path& partial,
                           const std::function<void(std::int64_t)>& report) const {
  // Without a size, a complete file cannot be distinguished from a partial one.
  if (size_or_zero(partial) > file.bytes.value_or(0)) fs::remove(partial);
  with_retries([&] { download_rest(file, partial, report); }, [&] { return size_or_zero(partial); }, progress_);
}

void RemoteModel::download_rest(const RemoteFile& file, const fs::path& partial,
                                const std::function<void(std::int64_t)>& report) const {
  File output = File::append(partial);
  std::int64_t offset = output.size();
  bool has_started = false;
  const auto receive = [&](const HttpResponse& response, std::string_view piece) {
    if (!std::exchange(has_started, true) && !continues_at(response, offset)) {
      fs::resize_file(partial, 0);
      offset = 0;
    }
    if (file.bytes && offset + std::ssize(piece) > *file.bytes) {
      fs::resize_file(partial, 0);
      throw NetworkError(fmt::format("{} is longer than the {} bytes announced", file.name, *file.bytes));
    }
    output.write(piece);
    offset += std::ssize(piece);
    report(offset);
  };

  report(offset);
  if (offset != file.bytes) {
    const HttpResponse response = follow({.url = url(file.commit, file.name),
                                          .timeout = hub_.download_timeout,
                                          .first_byte = offset,
                                          .receive = receive});
    if (response.status == 416) {
      fs::resize_file(partial, 0);
      throw NetworkError(fmt::format("the server cannot resume the download of {}", file.name));
    }
    if (!response.succeeded()) fail(response);
  }
  // A dropped connection throws earlier. A complete response of the wrong size was some other document.
  if (file.bytes && offset != *file.bytes) {
    fs::resize_file(partial, 0);
    throw NetworkError(fmt::format("{} ended after {} of {} bytes", file.name, offset, *file.bytes));
  }
  if (!matches_etag(partial, file.etag)) {
    fs::resize_file(partial, 0);
    throw NetworkError(fmt::format("{} arrived damaged: its hash is not {}", file.name, file.etag));
  }
  output.sync();
  output.close();
}

HubError RemoteModel::not_found() const {
  return HubError{fmt::format(
      "{} is neither a local folder nor a model at {}. Check the spelling; for a private model, set HF_TOKEN.",
      name_.text(), hub_.redacted_endpoint())};
}

std::string RemoteModel::url(const std::string& revision, const std::string& file) const {
  std::string address = fmt::format("{}/{}/resolve/{}", hub_.endpoint, name_.repository, escape_for_url(revision));
  for (const fs::path& part : fs::path(file)) address += "/" + escape_for_url(part);
  return address;
}

HttpResponse RemoteModel::send(HttpRequest request) const {
  // Credentials in the URL use the same Authorization header.
  if (hub_.trusts(request.url) && !has_credentials(request.url)) request.bearer_token = hub_.token;
  HttpResponse response = send_request(request);
  if (response.status != 401 || !request.bearer_token) return response;
  // An expired token is rejected even for a public model, so retry without it.
  request.bearer_token.reset();
  HttpResponse anonymous = send_request(request);
  if (anonymous.status == 401 || anonymous.status == 403) return response;
  return anonymous;
}

HttpResponse RemoteModel::follow(HttpRequest request) const {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpResponse response = send(request);
    if (response.redirect.empty() || (!request.receive && has_file_metadata(response, hub_))) return response;
    request.url = response.redirect;
  }
  throw HubError(fmt::format("{} redirects too many times. Check HF_ENDPOINT.", hub_.redacted_endpoint()));
}

void RemoteModel::fail(const HttpResponse& response) const {
  const int status = response.status;
  const std::string code = response.header("x-error-code");
  const std::string detail = response.header("x-error-message");
  const std::string reason = fmt::format("HTTP {}{}{}", status, detail.empty() ? "" : ": ", detail);
  const std::string endpoint = hub_.redacted_endpoint();
  const std::string& name = name_.repository;
  if (status >= 500 || status == 408 || status == 429) throw ServerBusy(reason, response);
  if (code == "GatedRepo") {
    throw HubError(fmt::format(
        "{0} is gated. Accept its terms at {1}/{0}, and set HF_TOKEN to a token of that account.", name, endpoint));
  }
  if (code == "RevisionNotFound" && name_.revision != "main") {
    throw HubError(fmt::format("{} has no revision {} at {}. Put a branch, a tag or a commit hash after the @.", name,
                               name_.revision, endpoint));
  }
  if (code == "RevisionNotFound") {
    throw HubError(
        fmt::format("The requested revision of {} does not exist at {}. Delete the model's folder in {} "
                    "to get the current one.",
                    name, endpoint, hub_.cache.string()));
  }
  if (status == 401 && hub_.token && code != "RepoNotFound") {
    throw HubError(fmt::format("{} did not accept the access token for {} ({}). Check the name and HF_TOKEN.", endpoint,
                               name, reason));
  }
  // Without a token the hub returns 401 for a model that does not exist, so as not to reveal private ones.
  if (status == 401 || code == "RepoNotFound") throw not_found();
  throw HubError(fmt::format("{} refused {} ({}). Check the name and your access to it, or use a model folder.",
                             endpoint, name, reason));
}

}  // namespace trainyard
