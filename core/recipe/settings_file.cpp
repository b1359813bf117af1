#include "recipe/settings_file.h"

#include <fmt/format.h>

#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "base/format.h"

namespace trainyard {

std::string read_settings_file(const fs::path& file) {
  std::error_code unsized;
  if (const auto bytes = static_cast<std::int64_t>(fs::file_size(file, unsized)); bytes > kMostSettingsBytes) {
    throw FileError(file, fmt::format("This has {}, and a file of settings may have {}. Is it the right one?",
                                      describe_bytes(bytes), describe_bytes(kMostSettingsBytes)));
  }
  return read_text_file(file);
}

}  // namespace trainyard
