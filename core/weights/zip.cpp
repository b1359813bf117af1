#include "weights/zip.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>
#include <string_view>

#include "weights/byte_cursor.h"

namespace trainyard {
namespace {

constexpr std::size_t kBlockBytes = 4096;

/// libarchive converts names to the thread's locale, and drops a name that the locale cannot represent.
int read_header_in_utf8(archive* zip, archive_entry** entry) {
  static auto* const kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const previous = ::uselocale(kUtf8);
  const int status = archive_read_next_header(zip, entry);
  ::uselocale(previous);
  return status;
}

}  // namespace

std::map<std::string, FileRange> list_zip(const File& file) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> zip(archive_read_new(), archive_read_free);
  // The seekable reader takes sizes from the central directory, and skips a member's data without reading it.
  archive_read_support_format_zip_seekable(zip.get());
  if (archive_read_open_fd(zip.get(), file.descriptor(), kBlockBytes) != ARCHIVE_OK) throw_truncated(file.path());

  std::map<std::string, FileRange> members;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = read_header_in_utf8(zip.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK || archive_entry_pathname(entry) == nullptr) throw_truncated(file.path());
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    if (archive_entry_is_encrypted(entry) != 0 ||
        !std::string_view(archive_format_name(zip.get())).ends_with("(uncompressed)")) {
      throw FileError(file.path(),
                      "This archive is compressed or encrypted, which torch.save never does. Unpack it, or save the "
                      "weights again.");
    }
    // The reader has just consumed the member's header, so its position is the start of the data.
    const FileRange range{.offset = archive_filter_bytes(zip.get(), 0), .bytes = archive_entry_size(entry)};
    if (range.bytes < 0 || range.bytes > file.size() - range.offset) throw_truncated(file.path());
    members.emplace(archive_entry_pathname(entry), range);
  }
  return members;
}

}  // namespace trainyard
