#include "hub/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "weights/byte_cursor.h"

namespace trainyard {
namespace {

std::string digest(const EVP_MD* kind, const std::string& prefix, const File& file) {
  constexpr std::int64_t kChunkBytes = 1 << 20;
  const auto require = [&](int status) {
    if (status != 1) throw std::runtime_error("OpenSSL cannot hash " + file.path().string());
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(state ? EVP_DigestInit_ex(state.get(), kind, nullptr) : 0);
  require(EVP_DigestUpdate(state.get(), prefix.data(), prefix.size()));
  for (std::int64_t done = 0, size = file.size(); done < size; done += kChunkBytes) {
    const std::string piece = read_part(file, done, std::min(kChunkBytes, size - done));
    require(EVP_DigestUpdate(state.get(), piece.data(), piece.size()));
  }
  std::vector<unsigned char> bytes(EVP_MD_get_size(kind));
  require(EVP_DigestFinal_ex(state.get(), bytes.data(), nullptr));
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace

bool matches_etag(const fs::path& file, const std::string& etag) {
  if (etag.find_first_not_of("0123456789abcdef") != std::string::npos) return true;
  const File opened = File::open(file);
  if (etag.size() == 64) return digest(EVP_sha256(), "", opened) == etag;
  if (etag.size() == 40) return digest(EVP_sha1(), fmt::format("blob {}", opened.size()) + '\0', opened) == etag;
  return true;
}

}  // namespace trainyard
