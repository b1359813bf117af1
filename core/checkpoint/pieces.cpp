#include "checkpoint/pieces.h"

#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "checkpoint/tensor_files.h"

namespace trainyard {
namespace {

/// Avoids LibTorch's kernels, whose threads would compete with training for the cores.
bool is_finite(const Tensor& flat) {
  // Fixed-size blocks with no early exit, so that the compiler vectorizes the loop.
  constexpr std::size_t kBlock = 64;
  std::span values(flat.const_data_ptr<float>(), flat.numel());
  int non_finite = 0;
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) {
    for (const float value : values.first<kBlock>()) non_finite += static_cast<int>(!std::isfinite(value));
  }
  return non_finite == 0 && std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

std::vector<PieceKind> state_kinds(const OptimizerSettings& optimizer) {
  std::vector<PieceKind> kinds = {{std::string(kWeightKind), [](const Chunk& chunk) { return chunk.master; }}};
  for (const std::string& name : moment_names(optimizer)) {
    kinds.push_back({name, [index = kinds.size() - 1](const Chunk& chunk) { return chunk.moments[index]; }});
  }
  return kinds;
}

Pieces list_pieces(Chunks& chunks, const std::vector<PieceKind>& kinds) {
  Pieces pieces;
  for (const Chunk* chunk : chunks.trained()) {
    for (const PieceKind& kind : kinds) {
      const Tensor buffer = kind.buffer(*chunk);
      for (const ChunkSlot& slot : chunk->spec.contents) {
        const Range range = slot.range.overlap(chunk->counted);
        if (range.size() == 0) continue;
        const std::string& name = chunks.plan().model.tensors[slot.tensor].name;
        pieces.stored.push_back(
            {fmt::format("{}:{}:{}", kind.name, name, range.begin - slot.range.begin), "F32", {range.size()}});
        pieces.values.push_back(part_of(buffer, range.relative_to(chunk->owned.begin)));
      }
    }
  }
  return pieces;
}

WrittenPieces write_pieces(const fs::path& folder, int rank, const Pieces& pieces) {
  // Bounds the host memory that a save without a snapshot takes.
  constexpr std::int64_t kElementsPerCopy = 1 << 21;
  const std::string name = fmt::format("rank_{}.safetensors", rank);
  SafetensorsWriter file(folder / name, pieces.stored);
  bool are_finite = true;
  for (const Tensor& value : pieces.values) {
    for (const Tensor& part : value.split(kElementsPerCopy)) {
      // Optimizer state is always saved in fp32, so a resume may change optimizer.moments.
      const Tensor host = part.cpu().to(at::kFloat);
      are_finite = are_finite && is_finite(host);
      write_elements(file, host);
    }
  }
  const WrittenFile written = file.finish();
  return {{name, written.bytes, written.checksum}, are_finite};
}

PieceReader::PieceReader(const Checkpoint& checkpoint) : folder_(checkpoint.path), files_(checkpoint.file_paths()) {
  for (const StoredTensor& stored : files_.tensors()) {
    const std::size_t colon = stored.name.rfind(':');
    const std::int64_t begin = std::stoll(stored.name.substr(colon + 1));
    pieces_[stored.name.substr(0, colon)].push_back({{begin, begin + stored.elements()}, stored});
  }
  for (auto& [name, pieces] : pieces_) {
    std::ranges::sort(pieces, {}, [](const Piece& piece) { return piece.range.begin; });
  }
}

Tensor PieceReader::read(std::string_view kind, const TensorSpec& tensor, Range range) const {
  const std::string name = fmt::format("{}:{}", kind, tensor.name);
  const auto mismatch = [&] {
    return FileError(folder_, fmt::format("This checkpoint does not hold the {} elements of {} that the model has.",
                                          tensor.elements(), name));
  };
  const auto found = pieces_.find(name);
  if (found == pieces_.end()) throw mismatch();

  Tensors parts;
  std::int64_t covered = 0;
  for (const Piece& piece : found->second) {
    if (piece.range.begin != covered) throw mismatch();
    covered = piece.range.end;
    const Range wanted = piece.range.overlap(range);
    if (wanted.size() > 0) parts.push_back(read_elements(files_, piece.stored, wanted.relative_to(piece.range.begin)));
  }
  if (covered != tensor.elements()) throw mismatch();
  return parts.size() == 1 ? parts.front() : at::cat(parts);
}

void PieceReader::load_optimizer_state(Chunks& chunks, const OptimizerSettings& optimizer) const {
  const std::vector<TensorSpec>& tensors = chunks.plan().model.tensors;
  const std::vector<std::string> names = moment_names(optimizer);
  for (std::size_t i = 0; i < names.size(); ++i) {
    // SGD's momentum may be enabled on resume, and then starts from zero.
    const auto first = pieces_.lower_bound(names[i] + ":");
    const bool is_saved = first != pieces_.end() && first->first.starts_with(names[i] + ":");
    if (optimizer.type == OptimizerType::kSgd && !is_saved) continue;
    for (const Chunk* chunk : chunks.trained()) {
      chunk->fill(chunk->moments[i],
                  [&](TensorId tensor, Range range) { return read(names[i], tensors[tensor], range); });
    }
  }
}

}  // namespace trainyard
