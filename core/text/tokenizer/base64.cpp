#include "text/tokenizer/base64.h"

#include <openssl/evp.h>

namespace trainyard::text {

std::string to_base64(std::string_view bytes) {
  // OpenSSL also writes a terminating zero, which a string has room for.
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  // OpenSSL decodes '=' as zero bits wherever it occurs, so padding is checked and removed here.
  const std::size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  if (text.size() % 4 != 0 || padding > 2 || text.find('=') < text.size() - padding) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (size != std::ssize(bytes)) return std::nullopt;
  bytes.resize(bytes.size() - padding);
  return bytes;
}

}  // namespace trainyard::text
