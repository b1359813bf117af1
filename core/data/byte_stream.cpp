#include "data/byte_stream.h"

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/files.h"

namespace trainyard {
namespace {

constexpr std::int64_t kBlockBytes = 1 << 18;

struct Unpacked {
  std::size_t taken = 0;
  std::size_t given = 0;
  bool ends_frame = false;
  const char* failure = nullptr;
};

/// Unpacks as much as fits. Both formats allow several frames in a row, as `cat` and parallel packers write them.
using Unpacker = std::function<Unpacked(std::string_view packed, std::span<char> room)>;

Unpacker gzip_unpacker() {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  const std::shared_ptr<z_stream> stream(new z_stream(), [](z_stream* used) {
    inflateEnd(used);
    std::default_delete<z_stream>()(used);
  });
  if (inflateInit2(stream.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
  return [stream](std::string_view packed, std::span<char> room) {
    stream->next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream->avail_in = packed.size();
    stream->next_out = reinterpret_cast<Bytef*>(room.data());
    stream->avail_out = room.size();
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    Unpacked step{packed.size() - stream->avail_in, room.size() - stream->avail_out, status == Z_STREAM_END};
    if (step.ends_frame) {
      inflateReset(stream.get());
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      step.failure = stream->msg != nullptr ? stream->msg : zError(status);
    }
    return step;
  };
}

Unpacker zstd_unpacker() {
  constexpr int kLongWindowLog = 31;  // Large corpora are often packed with --long=31.
  const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kLongWindowLog);
  return [context](std::string_view packed, std::span<char> room) {
    ZSTD_inBuffer input{packed.data(), packed.size(), 0};
    ZSTD_outBuffer output{room.data(), room.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context.get(), &output, &input);
    return Unpacked{input.pos, output.pos, status == 0,
                    ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  };
}

Blocks unpacking(const fs::path& path, Blocks source, Unpacker unpack) {
  return [path, source = std::move(source), unpack = std::move(unpack), packed = std::string(), taken = std::size_t{0},
          is_whole = false](std::string& bytes) mutable {
    if (taken == packed.size()) {
      packed.clear();
      taken = 0;
      if (!source(packed) && is_whole) return false;
    }
    const std::size_t before = bytes.size();
    bytes.resize(before + kBlockBytes);
    const Unpacked step = unpack(std::string_view(packed).substr(taken), std::span(bytes).subspan(before));
    bytes.resize(before + step.given);
    if (step.failure != nullptr) throw FileError(path, fmt::format("The packed data is damaged: {}.", step.failure));
    if (step.taken == 0 && step.given == 0 && !step.ends_frame) {
      throw FileError(path, "The packed data is cut short. Copy or download the file again.");
    }
    taken += step.taken;
    is_whole = step.ends_frame;
    return true;
  };
}

}  // namespace

Blocks open_bytes(const fs::path& path, std::function<void(double)> progress) {
  const auto file = std::make_shared<File>(File::open(path));
  const std::int64_t size = file->size();
  Blocks stored = [file, size, progress = std::move(progress), offset = std::int64_t{0}](std::string& bytes) mutable {
    const std::int64_t count = std::min(kBlockBytes, size - offset);
    if (count == 0) return false;
    bytes.resize(bytes.size() + count);
    file->read_at(offset, std::as_writable_bytes(std::span(bytes).last(count)));
    offset += count;
    progress(static_cast<double>(offset) / static_cast<double>(size));
    return true;
  };

  std::string magic(std::min<std::int64_t>(size, 4), '\0');
  file->read_at(0, std::as_writable_bytes(std::span(magic)));
  if (magic.starts_with("\x1F\x8B")) return unpacking(path, std::move(stored), gzip_unpacker());
  // The second is the skippable frame that pzstd begins with.
  if (magic == "\x28\xB5\x2F\xFD" || magic == "\x50\x2A\x4D\x18") {
    return unpacking(path, std::move(stored), zstd_unpacker());
  }
  return stored;
}

}  // namespace trainyard
