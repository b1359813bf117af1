#include "recipe/settings_file.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "base/format.h"

namespace trainyard {

std::string read_settings_file(const fs::path& file) {
  std::error_code ignored;
  if (const auto bytes = static_cast<std::int64_t>(fs::file_size(file, ignored)); bytes > kMaxSettingsBytes) {
    throw FileError(file, fmt::format("The file is {}, but a config may be at most {}. Is it the right file?",
                                      describe_bytes(bytes), describe_bytes(kMaxSettingsBytes)));
  }
  return read_text_file(file);
}

}  // namespace trainyard
