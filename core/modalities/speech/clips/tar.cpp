#include "modalities/speech/clips/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <memory>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache/cache_entry.h"
#include "data/cache/cache_folder.h"
#include "modalities/speech/clips/cached_bytes.h"

namespace trainyard {
namespace {

constexpr const char* kUnpacked = "tar";
constexpr std::int64_t kTarBlock = 512;

/// Reads a ByteSource through libarchive.
class Reader {
 public:
  enum class Layer : std::uint8_t { kCompression, kMembers };

  Reader(const ByteSource& bytes, Layer layer) : bytes_(&bytes) {
    if (layer == Layer::kCompression) {
      // Listed explicitly, since some of libarchive's other filters run external programs.
      for (const auto support :
           {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
            archive_read_support_filter_zstd, archive_read_support_filter_lz4, archive_read_support_format_raw}) {
        support(get());
      }
    } else {
      archive_read_set_format(get(), ARCHIVE_FORMAT_TAR);
      // Otherwise a run of zeros would be taken for the end of the archive.
      archive_read_set_options(get(), "tar:read_concatenated_archives");
    }
    const auto read = [](archive*, void* self, const void** block) { return static_cast<Reader*>(self)->next(block); };
    const auto skip = [](archive*, void* self, la_int64_t size) { return static_cast<Reader*>(self)->pass(size); };
    is_open_ = archive_read_open2(get(), this, nullptr, read, skip, nullptr) == ARCHIVE_OK;
  }

  [[nodiscard]] archive* get() const { return archive_.get(); }

  int next_header(archive_entry*& entry) {
    const int status = is_open_ ? archive_read_next_header(get(), &entry) : ARCHIVE_FATAL;
    is_open_ = status != ARCHIVE_FATAL;
    check();
    return status;
  }

  /// Rethrows an I/O error, which must not be cached as damage to the shard.
  void check() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  [[nodiscard]] std::string reason() const {
    const char* text = archive_error_string(get());
    return text != nullptr ? text : "it ends too early";
  }

 private:
  la_ssize_t next(const void** block) {
    constexpr std::int64_t kBlockBytes = 1 << 14;
    try {
      block_ = bytes_->text(place_, std::min(kBlockBytes, bytes_->size - place_));
    } catch (...) {
      failure_ = std::current_exception();  // Exceptions must not cross C code.
      return -1;
    }
    place_ += std::ssize(block_);
    *block = block_.data();
    return std::ssize(block_);
  }

  la_int64_t pass(la_int64_t size) {
    size = std::min(size, bytes_->size - place_);
    place_ += size;
    return size;
  }

  const ByteSource* bytes_;
  std::int64_t place_ = 0;
  std::string block_;
  std::exception_ptr failure_;
  bool is_open_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

bool is_compressed(const ByteSource& bytes) {
  const Reader reader(bytes, Reader::Layer::kCompression);
  reader.check();
  return archive_filter_count(reader.get()) > 1;
}

/// Decompresses to a file, keeping everything before any damage.
Json unpack(const ByteSource& packed, const fs::path& to) {
  File file = File::create(to);
  Reader reader(packed, Reader::Layer::kCompression);
  archive_entry* entry = nullptr;
  la_ssize_t size = reader.next_header(entry) == ARCHIVE_OK ? 1 : -1;
  std::vector<std::byte> block(std::size_t{1} << 16);
  while (size > 0 && (size = archive_read_data(reader.get(), block.data(), block.size())) > 0) {
    file.write(std::span(block).first(size));
  }
  reader.check();
  file.close();
  return {{"fault", size < 0 ? reader.reason() : ""}};
}

/// In the C locale, libarchive returns a UTF-8 name unchanged.
std::string name_of(archive_entry* entry) {
  const char* name = archive_entry_pathname(entry);
  if (name == nullptr) name = archive_entry_pathname_utf8(entry);
  return name != nullptr ? name : "";
}

std::string after_last(const TarListing& listing) {
  return listing.members.empty() ? "at its start" : "after " + listing.members.back().name;
}

void add_member(archive_entry* entry, TarMember member, TarListing& listing) {
  if (const char* target = archive_entry_hardlink(entry)) {
    const auto found = std::ranges::find(listing.members, target, &TarMember::name);
    if (found != listing.members.end()) listing.members.push_back({member.name, found->offset, found->size});
  } else if (archive_entry_filetype(entry) == AE_IFLNK || archive_entry_sparse_count(entry) > 0) {
    listing.errors.push_back(fmt::format("{}: The shard holds a link or a sparse file in its place.", member.name));
  } else if (archive_entry_filetype(entry) == AE_IFREG) {
    listing.members.push_back(std::move(member));
  }
}

}  // namespace

Tar Tar::open(const fs::path& path, const ProgressSink& progress) {
  const ByteSource stored = ByteSource::of_file(path);
  if (!is_compressed(stored)) return {stored};
  const std::string key = hash_text("unpacked " + content_hash(path));
  const auto build = [&](const fs::path& folder) { return unpack(stored, folder / kUnpacked); };
  const auto entry = std::make_shared<const CacheEntry>(CacheEntry::open(key, build, progress));
  return {cached_bytes(entry, kUnpacked), entry->metadata().at("fault")};
}

TarListing list_members(const Tar& tar) {
  TarListing listing;
  Reader reader(tar.bytes, Reader::Layer::kMembers);
  std::int64_t end = 0;  // The end of the last member.
  bool is_in_damage = false;
  int status = ARCHIVE_OK;
  for (archive_entry* entry = nullptr;
       (status = reader.next_header(entry)) != ARCHIVE_EOF && status != ARCHIVE_FATAL;) {
    const bool is_damaged = status != ARCHIVE_OK && status != ARCHIVE_WARN;
    if (is_damaged && !is_in_damage)
      listing.errors.push_back(fmt::format("The shard is damaged {}.", after_last(listing)));
    is_in_damage = is_damaged;
    if (is_damaged) continue;
    TarMember member{name_of(entry), archive_filter_bytes(reader.get(), 0), archive_entry_size(entry)};
    if (archive_entry_sparse_count(entry) > 0) member.size = 0;
    if (member.size < 0 || member.size > tar.bytes.size - member.offset) {
      listing.errors.push_back(fmt::format("The shard is cut off in {}. All that followed is lost.", member.name));
      return listing;
    }
    end = member.offset + member.size;
    add_member(entry, std::move(member), listing);
  }
  // A complete tar ends in zero blocks. libarchive does not notice a truncation between two members.
  if (status == ARCHIVE_FATAL || tar.bytes.size - end < kTarBlock) {
    listing.errors.push_back(fmt::format("The shard is cut off {}. All that followed is lost.", after_last(listing)));
  } else if (!tar.error.empty()) {
    listing.errors.push_back(fmt::format("The shard cannot be fully decompressed: {}.", tar.error));
  }
  return listing;
}

}  // namespace trainyard
