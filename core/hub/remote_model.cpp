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

constexpr int kMostRedirects = 20;

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; });
}

/// Files may be kept on another host, and the hub then describes them in its redirect.
bool describes_file(const HttpResponse& redirect, const HubEnvironment& hub) {
  return redirect.headers.contains("x-repo-commit") &&
         (redirect.headers.contains("x-linked-etag") ||
          (redirect.headers.contains("etag") && !hub.trusts(redirect.redirect)));
}

std::optional<std::int64_t> announced_size(const HttpResponse& response) {
  const std::string encoding = response.header("content-encoding");
  const bool body_is_file = response.succeeded() && (encoding.empty() || encoding == "identity");
  std::string digits = response.header("x-linked-size");
  if (digits.empty() && body_is_file) digits = response.header("content-length");
  std::int64_t bytes = -1;
  std::from_chars(digits.data(), std::to_address(digits.end()), bytes);
  return bytes < 0 ? std::nullopt : std::optional(bytes);
}

RemoteFile describe(const std::string& name, const HttpResponse& response) {
  const std::string etag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  RemoteFile file{name, response.header("x-repo-commit"), etag, announced_size(response)};
  if (file.etag.starts_with("W/")) file.etag.erase(0, 2);
  std::erase(file.etag, '"');
  if (!is_plain_name(file.commit) || !is_plain_name(file.etag)) {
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

Lookup RemoteModel::look_up(const std::string& revision, const std::string& file, bool can_do_without) const {
  Lookup answer;
  std::exception_ptr unreachable;
  const auto ask = [&] {
    HttpResponse response;
    try {
      response = follow({.url = url(revision, file), .longest_silence = hub_.lookup_timeout});
    } catch (const Unreachable&) {
      if (!can_do_without) throw;
      unreachable = std::current_exception();
      return;
    }
    const std::string code = response.header("x-error-code");
    if (code == "EntryNotFound") {
      answer.lacking_commit = response.header("x-repo-commit");
    } else if (response.succeeded() || !response.redirect.empty()) {
      answer.file = describe(file, response);
    } else if (response.status != 404 || !code.empty()) {
      fail(response);
    }
  };
  with_retries(ask, [] { return 0; }, progress_);
  if (unreachable) std::rethrow_exception(unreachable);
  return answer;
}

void RemoteModel::download(const RemoteFile& file, const fs::path& draft,
                           const std::function<void(std::int64_t)>& report) const {
  // Without a size, a whole draft cannot be told from a part.
  if (size_or_zero(draft) > file.bytes.value_or(0)) fs::remove(draft);
  with_retries([&] { download_rest(file, draft, report); }, [&] { return size_or_zero(draft); }, progress_);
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
    if (file.bytes && held + std::ssize(piece) > *file.bytes) {
      fs::resize_file(draft, 0);
      throw NetworkError(fmt::format("{} is longer than the {} bytes announced", file.name, *file.bytes));
    }
    output.write(piece);
    held += std::ssize(piece);
    report(held);
  };

  report(held);
  if (held != file.bytes) {
    const HttpResponse response = follow({.url = url(file.commit, file.name),
                                          .longest_silence = hub_.download_timeout,
                                          .first_byte = held,
                                          .receive = receive});
    if (response.status == 416) {
      fs::resize_file(draft, 0);
      throw NetworkError(fmt::format("the server cannot go on with {} where it broke off", file.name));
    }
    if (!response.succeeded()) fail(response);
  }
  // A cut connection is an error of its own. An answer that is whole and yet short was some other document.
  if (file.bytes && held != *file.bytes) {
    fs::resize_file(draft, 0);
    throw NetworkError(fmt::format("{} ended after {} of {} bytes", file.name, held, *file.bytes));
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
      "{} is neither a folder here nor a model at {}. Check the spelling; for a private model, set HF_TOKEN.",
      name_.text(), hub_.shown_endpoint())};
}

std::string RemoteModel::url(const std::string& revision, const std::string& file) const {
  std::string address = fmt::format("{}/{}/resolve/{}", hub_.endpoint, name_.repository, escape_for_url(revision));
  for (const fs::path& part : fs::path(file)) address += "/" + escape_for_url(part);
  return address;
}

HttpResponse RemoteModel::send(HttpRequest request) const {
  // A login in the address takes the same header.
  if (hub_.trusts(request.url) && !has_login(request.url)) request.bearer_token = hub_.token;
  HttpResponse response = send_request(request);
  if (response.status != 401 || !request.bearer_token) return response;
  // A token that has expired is refused even for a model that needs none.
  request.bearer_token.reset();
  HttpResponse anonymous = send_request(request);
  if (anonymous.status == 401 || anonymous.status == 403) return response;
  return anonymous;
}

HttpResponse RemoteModel::follow(HttpRequest request) const {
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    HttpResponse response = send(request);
    if (response.redirect.empty() || (!request.receive && describes_file(response, hub_))) return response;
    request.url = response.redirect;
  }
  throw HubRefusal(fmt::format("{} redirects without end. Check HF_ENDPOINT.", hub_.shown_endpoint()));
}

void RemoteModel::fail(const HttpResponse& response) const {
  const int status = response.status;
  const std::string code = response.header("x-error-code");
  const std::string detail = response.header("x-error-message");
  const std::string answer = fmt::format("HTTP {}{}{}", status, detail.empty() ? "" : ": ", detail);
  const std::string endpoint = hub_.shown_endpoint();
  const std::string& name = name_.repository;
  if (status >= 500 || status == 408 || status == 429) throw ServerBusy(answer, response);
  if (code == "GatedRepo") {
    throw HubRefusal(fmt::format(
        "{0} is gated. Accept its terms at {1}/{0}, and set HF_TOKEN to a token of that account.", name, endpoint));
  }
  if (code == "RevisionNotFound" && name_.revision != "main") {
    throw HubRefusal(fmt::format("{} has no revision {} at {}. After the @ goes a branch, a tag or a commit.", name,
                                 name_.revision, endpoint));
  }
  if (code == "RevisionNotFound") {
    throw HubRefusal(
        fmt::format("The revision of {} that was asked for is not at {}. Delete the model's folder in {} "
                    "to get the current one.",
                    name, endpoint, hub_.cache.string()));
  }
  if (status == 401 && hub_.token && code != "RepoNotFound") {
    throw HubRefusal(fmt::format("{} did not accept the access token for {} ({}). Check the name and HF_TOKEN.",
                                 endpoint, name, answer));
  }
  // Without a token the hub says 401 for a model that does not exist, so as not to reveal private ones.
  if (status == 401 || code == "RepoNotFound") throw not_found();
  throw HubRefusal(fmt::format("{} refused {} ({}). Check the name and your access to it, or use a model folder.",
                               endpoint, name, answer));
}

}  // namespace trainyard
