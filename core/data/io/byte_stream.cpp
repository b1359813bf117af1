#include "data/io/byte_stream.h"

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/files.h"

// zlib and zstd are called directly because the one-call readers let corrupt files through: libarchive skips gzip's
// CRC and rejects zstd's --long=31, and both libarchive and gzread silently stop at a member with a damaged header.

namespace trainyard {
namespace {

constexpr std::int64_t kBlockBytes = 1 << 18;

struct DecompressResult {
  std::size_t consumed = 0;
  std::size_t produced = 0;
  bool ends_frame = false;
  const char* failure = nullptr;
};

/// Decompresses as much as fits. Both formats allow concatenated frames, as `cat`, pigz and pzstd write them.
using Decompressor = std::function<DecompressResult(std::string_view compressed, std::span<char> buffer)>;

Decompressor gzip_decompressor() {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  const std::shared_ptr<z_stream> stream(new z_stream(), [](z_stream* used) {
    inflateEnd(used);
    std::default_delete<z_stream>()(used);
  });
  if (inflateInit2(stream.get(), kGzipWindow) != Z_OK) throw std::bad_alloc();
  return [stream](std::string_view compressed, std::span<char> buffer) {
    stream->next_in = reinterpret_cast<const Bytef*>(compressed.data());
    stream->avail_in = compressed.size();
    stream->next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream->avail_out = buffer.size();
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    DecompressResult step{compressed.size() - stream->avail_in, buffer.size() - stream->avail_out,
                          status == Z_STREAM_END};
    if (step.ends_frame) {
      inflateReset(stream.get());
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      step.failure = stream->msg != nullptr ? stream->msg : zError(status);
    }
    return step;
  };
}

Decompressor zstd_decompressor() {
  constexpr int kLongWindowLog = 31;  // Large corpora often use --long=31.
  const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kLongWindowLog);
  return [context](std::string_view compressed, std::span<char> buffer) {
    ZSTD_inBuffer input{compressed.data(), compressed.size(), 0};
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context.get(), &output, &input);
    return DecompressResult{input.pos, output.pos, status == 0,
                            ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  };
}

Blocks decompressed_blocks(const fs::path& path, Blocks source, Decompressor decompress) {
  return [path, source = std::move(source), decompress = std::move(decompress), compressed = std::string(),
          consumed = std::size_t{0}, is_complete = false](std::string& bytes) mutable {
    if (consumed == compressed.size()) {
      compressed.clear();
      consumed = 0;
      if (!source(compressed) && is_complete) return false;
    }
    const std::size_t before = bytes.size();
    bytes.resize(before + kBlockBytes);
    const DecompressResult step =
        decompress(std::string_view(compressed).substr(consumed), std::span(bytes).subspan(before));
    bytes.resize(before + step.produced);
    if (step.failure != nullptr)
      throw FileError(path, fmt::format("The compressed data is damaged: {}.", step.failure));
    if (step.consumed == 0 && step.produced == 0 && !step.ends_frame) {
      throw FileError(path, "The compressed data is truncated. Copy or download the file again.");
    }
    consumed += step.consumed;
    is_complete = step.ends_frame;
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
  if (magic.starts_with("\x1F\x8B")) return decompressed_blocks(path, std::move(stored), gzip_decompressor());
  // The second magic number is the skippable frame that pzstd writes first.
  if (magic == "\x28\xB5\x2F\xFD" || magic == "\x50\x2A\x4D\x18") {
    return decompressed_blocks(path, std::move(stored), zstd_decompressor());
  }
  return stored;
}

}  // namespace trainyard
