#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace trainyard::testing {

struct Request {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;  ///< Names in lower case.
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  std::size_t cut_after = std::string::npos;  ///< The connection closes after this much of the body.
};

/// Serves the model owner/model on a loopback port, at the addresses and with the headers of the Hugging Face hub.
class LocalHub {
 public:
  /// May change the reply that the hub is about to give.
  using Meddler = std::function<void(const Request&, Reply&)>;

  static constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";

  explicit LocalHub(std::map<std::string, std::string> files);
  LocalHub(const LocalHub&) = delete;
  LocalHub& operator=(const LocalHub&) = delete;
  LocalHub(LocalHub&&) = delete;
  LocalHub& operator=(LocalHub&&) = delete;
  ~LocalHub();

  static std::string etag(const std::string& content);

  [[nodiscard]] std::string url() const { return url_; }
  void meddle(Meddler meddler);
  /// The requests since the last call.
  std::vector<Request> take_requests();

 private:
  void serve(int connection);
  [[nodiscard]] Reply answer(const Request& request) const;

  std::map<std::string, std::string> files_;
  int listener_;
  std::string url_;
  std::mutex mutex_;
  Meddler meddler_;
  std::vector<Request> requests_;
  std::jthread thread_;
};

}  // namespace trainyard::testing
