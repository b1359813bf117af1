#include "weights/zip.h"

#include <fmt/format.h>

#include <algorithm>

#include "weights/byte_cursor.h"

namespace trainyard {
namespace {

constexpr std::string_view kMemberMark = "PK\3\4";
constexpr std::string_view kEntryMark = "PK\1\2";
constexpr std::string_view kEndMark = "PK\5\6";
constexpr std::string_view kLocatorMark = "PK\6\7";
constexpr std::string_view kLongEndMark = "PK\6\6";
constexpr std::int64_t kLargestDirectoryBytes = 100'000'000;

void expect(ByteCursor& cursor, std::string_view mark) {
  if (cursor.take(mark.size()) != mark) refuse_as_cut_short(cursor.file());
}

FileRange find_long_directory(const File& file, std::string_view locator) {
  ByteCursor pointer(file.path(), locator.substr(8));  // Past its mark and a disk's number.
  const std::string record = read_part(file, pointer.number<std::int64_t>(), 56);
  ByteCursor end(file.path(), record);
  expect(end, kLongEndMark);
  end.take(36);  // Its length, versions, disks and counts.
  const auto bytes = end.number<std::int64_t>();
  return {end.number<std::int64_t>(), bytes};
}

FileRange find_directory(const File& file) {
  constexpr std::size_t kLocatorBytes = 20;
  constexpr std::size_t kEndBytes = 22;  // The last record's, which a comment may follow.
  const std::int64_t searched = std::min<std::int64_t>(file.size(), kLocatorBytes + kEndBytes + 0xffff);
  const std::string tail = read_part(file, file.size() - searched, searched);
  const std::size_t found = tail.rfind(kEndMark);
  if (found == std::string::npos || tail.size() - found < kEndBytes) refuse_as_cut_short(file.path());
  if (found >= kLocatorBytes) {
    const std::string_view locator = std::string_view(tail).substr(found - kLocatorBytes, kLocatorBytes);
    if (locator.starts_with(kLocatorMark)) return find_long_directory(file, locator);
  }
  ByteCursor end(file.path(), std::string_view(tail).substr(found));
  end.take(12);  // Its mark, disks and counts.
  const auto bytes = end.number<std::uint32_t>();
  return {end.number<std::uint32_t>(), bytes};
}

/// The field that holds, in order, each of an entry's numbers that 32 bits cannot. Empty if it has none.
std::string_view find_long_numbers(ByteCursor extras) {
  while (extras.rest().size() >= 4) {
    const auto kind = extras.number<std::uint16_t>();
    const std::string_view field = extras.take(extras.number<std::uint16_t>());
    if (kind == 1) return field;
  }
  return {};
}

/// A member has a header of its own, whose padding the directory does not know.
FileRange skip_header(const File& file, std::int64_t offset, std::int64_t bytes) {
  const std::string header = read_part(file, offset, 30);
  ByteCursor cursor(file.path(), header);
  expect(cursor, kMemberMark);
  cursor.take(22);
  offset += std::ssize(header) + cursor.number<std::uint16_t>();
  offset += cursor.number<std::uint16_t>();
  if (bytes < 0 || bytes > file.size() - offset) refuse_as_cut_short(file.path());
  return {offset, bytes};
}

std::pair<std::string, FileRange> read_entry(const File& file, ByteCursor& directory) {
  expect(directory, kEntryMark);
  directory.take(4);  // Versions.
  const bool encrypted = (directory.number<std::uint16_t>() & 1U) != 0;
  const bool compressed = directory.number<std::uint16_t>() != 0;
  directory.take(8);  // The time and the checksum.
  const auto stored_bytes = directory.number<std::uint32_t>();
  const auto bytes = directory.number<std::uint32_t>();
  const auto name_bytes = directory.number<std::uint16_t>();
  const auto extra_bytes = directory.number<std::uint16_t>();
  const auto comment_bytes = directory.number<std::uint16_t>();
  directory.take(8);  // The disk and attributes.
  const auto offset = directory.number<std::uint32_t>();
  const std::string name(directory.take(name_bytes));
  ByteCursor long_numbers(file.path(), find_long_numbers({file.path(), directory.take(extra_bytes)}));
  directory.take(comment_bytes);
  if (encrypted || compressed) {
    throw FileError(file.path(),
                    "This archive is compressed or encrypted, which torch.save never does. Unpack it, or "
                    "save the weights again.");
  }

  const auto widen = [&](std::uint32_t value) {
    return value == 0xffffffff ? long_numbers.number<std::int64_t>() : std::int64_t{value};
  };
  const std::int64_t length = widen(bytes);
  if (widen(stored_bytes) != length) refuse_as_cut_short(file.path());
  return {name, skip_header(file, widen(offset), length)};
}

}  // namespace

std::map<std::string, FileRange> list_zip(const File& file) {
  const FileRange place = find_directory(file);
  if (place.bytes > kLargestDirectoryBytes) {
    throw FileError(file.path(),
                    fmt::format("The archive's directory has more than {} bytes.", kLargestDirectoryBytes));
  }
  const std::string bytes = read_part(file, place.offset, place.bytes);
  std::map<std::string, FileRange> members;
  for (ByteCursor directory(file.path(), bytes); !directory.rest().empty();)
    members.insert(read_entry(file, directory));
  return members;
}

}  // namespace trainyard
