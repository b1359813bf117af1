#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "parallel/executor.h"
#include "run/checkpoints/checkpoints.h"
#include "weights/safetensors.h"

// A checkpoint holds pieces: flat fp32 tensors named KIND:PARAMETER:FIRST_ELEMENT, where KIND is `weight` or the name
// of a moment. They say nothing of chunks, padding or ranks, so any layout reads what any other wrote.

namespace trainyard {

constexpr std::string_view kWeightKind = "weight";

struct PieceKind {
  std::string name;
  std::function<Tensor(const Chunk&)> buffer;  ///< fp32, covering the chunk's owned part.
};

/// What a checkpoint holds: the masters, then the moments.
std::vector<PieceKind> state_kinds(const OptimizerSettings& optimizer);

/// A rank's share of the trained chunks.
struct Pieces {
  std::vector<StoredTensor> stored;
  Tensors values;  ///< Flat. End to end, they are the elements of `stored`.
};

/// The values are views of the chunks.
Pieces list_pieces(Executor& executor, const std::vector<PieceKind>& kinds);

struct WrittenPieces {
  CheckpointFile file;
  bool are_finite = true;
};

/// Writes the rank's file into `folder`, and syncs it.
WrittenPieces write_pieces(const fs::path& folder, int rank, const Pieces& pieces);

class PieceReader {
 public:
  explicit PieceReader(const Checkpoint& checkpoint);

  /// Throws FileError if the pieces do not make up exactly a tensor of this size.
  [[nodiscard]] Tensor read(std::string_view kind, const TensorSpec& tensor, Range range) const;

  /// Gives the executor's chunks their saved moments.
  void load_moments(Executor& executor, const OptimizerSettings& optimizer) const;

 private:
  struct Piece {
    Range range;
    StoredTensor stored;
  };

  fs::path folder_;
  TensorReader files_;
  std::map<std::string, std::vector<Piece>> pieces_;  ///< By KIND:PARAMETER, in order.
};

}  // namespace trainyard
