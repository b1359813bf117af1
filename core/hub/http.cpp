#include "hub/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>

#include "base/system.h"

namespace trainyard {
namespace {

// A long timeout is meant for slow servers. A network that drops packets should still be detected quickly.
constexpr std::chrono::seconds kMaxConnectTimeout{20};

class CurlRequest {
 public:
  explicit CurlRequest(const HttpRequest& request) : request_(&request) {
    if (!handle_) throw NetworkError("libcurl could not start");
    set_request();
    set_connection();
  }

  HttpResponse perform() {
    std::array<char, CURL_ERROR_SIZE> reason{};
    set(CURLOPT_ERRORBUFFER, reason.data());
    set(CURLOPT_WRITEFUNCTION, &CurlRequest::on_body);
    set(CURLOPT_WRITEDATA, this);
    const CURLcode result = curl_easy_perform(handle_.get());
    set(CURLOPT_ERRORBUFFER, nullptr);
    if (failure_) std::rethrow_exception(failure_);
    if (result == CURLE_OK) return response();
    const std::string problem = reason[0] != '\0' ? reason.data() : curl_easy_strerror(result);
    long bytes_sent = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_REQUEST_SIZE, &bytes_sent);
    if (bytes_sent == 0 || proxy_refused()) throw ConnectionError(problem);
    throw NetworkError(problem);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  [[nodiscard]] bool proxy_refused() const {
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_HTTP_CONNECTCODE, &status);
    return status >= 300;
  }

  void set_request() {
    set(CURLOPT_URL, request_->url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "trainyard");
    set(CURLOPT_NOBODY, request_->receive ? 0L : 1L);
    // Without compression, sizes and ranges refer to the file itself.
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    if (request_->first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request_->first_byte).c_str());
    if (request_->bearer_token) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request_->bearer_token->c_str());
    }
  }

  void set_connection() {
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, std::min(request_->timeout, kMaxConnectTimeout).count());
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, request_->timeout.count());
    // The curl program reads these variables, but the library does not. The last one that is set wins.
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const auto bundle = environment(name)) set(CURLOPT_CAINFO, bundle->c_str());
    }
    if (const auto folder = environment("SSL_CERT_DIR")) set(CURLOPT_CAPATH, folder->c_str());
  }

  [[nodiscard]] HttpResponse response() const {
    long status = 0;
    const char* redirect = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &redirect);
    HttpResponse response{.status = static_cast<int>(status), .redirect = redirect != nullptr ? redirect : ""};
    curl_header* header = curl_easy_nextheader(handle_.get(), CURLH_HEADER, -1, nullptr);
    for (; header != nullptr; header = curl_easy_nextheader(handle_.get(), CURLH_HEADER, -1, header)) {
      std::string name = header->name;
      std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
      response.headers[name] = header->value;
    }
    if (response.headers.contains("retry-after")) {
      // The header holds seconds or a date.
      curl_off_t seconds = 0;
      curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
      response.retry_after = std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
    }
    return response;
  }

  // An exception must not propagate through libcurl, so it is stored in failure_ and rethrown later.
  static std::size_t on_body(const char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& transfer = *static_cast<CurlRequest*>(self);
    try {
      if (!transfer.head_) transfer.head_ = transfer.response();
      if (transfer.head_->succeeded()) transfer.request_->receive(*transfer.head_, {data, size});
      return size;
    } catch (...) {
      transfer.failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  const HttpRequest* request_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::optional<HttpResponse> head_;
  std::exception_ptr failure_;
};

std::string part_of(const std::string& url, CURLUPart which) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  char* part = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_GUESS_SCHEME) != CURLUE_OK ||
      curl_url_get(parsed.get(), which, &part, CURLU_DEFAULT_PORT) != CURLUE_OK) {
    return "";
  }
  return std::unique_ptr<char, decltype(&curl_free)>(part, curl_free).get();
}

}  // namespace

Origin Origin::of(const std::string& url) {
  std::string host = part_of(url, CURLUPART_HOST);
  std::ranges::transform(host, host.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return {part_of(url, CURLUPART_SCHEME), host, part_of(url, CURLUPART_PORT)};
}

bool has_credentials(const std::string& url) { return !part_of(url, CURLUPART_USER).empty(); }

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpResponse send_request(const HttpRequest& request) { return CurlRequest(request).perform(); }

std::string escape_for_url(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace trainyard
