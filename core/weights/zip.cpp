#include "weights/zip.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <memory>
#include <string_view>

#include "weights/byte_cursor.h"

namespace trainyard {
namespace {

/// libarchive keeps the whole central directory in memory, and has no limit of its own.
constexpr std::int64_t kMaxMetadataBytes = 100'000'000;

/// The file as libarchive reads it. Members' data is skipped, so `bytes_read` counts the directory and the headers.
struct ZipInput {
  int descriptor = -1;
  std::int64_t size = 0;
  std::int64_t bytes_read = 0;
  std::array<char, 512> block{};
};

la_ssize_t read_block(archive* /*zip*/, void* data, const void** block) {
  auto& input = *static_cast<ZipInput*>(data);
  if (input.bytes_read > kMaxMetadataBytes) return ARCHIVE_FATAL;
  input.bytes_read += std::ssize(input.block);
  *block = input.block.data();
  return ::read(input.descriptor, input.block.data(), input.block.size());
}

la_int64_t seek_to(archive* /*zip*/, void* data, la_int64_t offset, int whence) {
  const la_int64_t position = ::lseek(static_cast<ZipInput*>(data)->descriptor, offset, whence);
  return position < 0 ? ARCHIVE_FATAL : position;
}

/// Stops at the end of the file, because libarchive keeps skipping until it has all the bytes or gets none.
la_int64_t skip_bytes(archive* zip, void* data, la_int64_t bytes) {
  const std::int64_t remaining = static_cast<ZipInput*>(data)->size - seek_to(zip, data, 0, SEEK_CUR);
  const std::int64_t skipped = std::max<std::int64_t>(std::min(bytes, remaining), 0);
  return seek_to(zip, data, skipped, SEEK_CUR) < 0 ? 0 : skipped;
}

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
  ZipInput input{.descriptor = file.descriptor(), .size = file.size()};
  const std::unique_ptr<archive, decltype(&archive_read_free)> zip(archive_read_new(), archive_read_free);
  // The seekable reader takes sizes from the central directory, and skips a member's data without reading it.
  archive_read_support_format_zip_seekable(zip.get());
  archive_read_set_seek_callback(zip.get(), seek_to);
  if (archive_read_open2(zip.get(), &input, nullptr, read_block, skip_bytes, nullptr) != ARCHIVE_OK) {
    throw_truncated(file.path());
  }

  std::map<std::string, FileRange> members;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = read_header_in_utf8(zip.get(), &entry)) != ARCHIVE_EOF;) {
    if (input.bytes_read > kMaxMetadataBytes) {
      throw FileError(file.path(),
                      fmt::format("The archive's directory and headers have more than {} bytes.", kMaxMetadataBytes));
    }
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
