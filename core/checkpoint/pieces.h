#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "parallel/chunks.h"
#include "run/checkpoints/checkpoints.h"
#include "weights/safetensors.h"

// The tensors of a sharded checkpoint. Each is a piece: a flat fp32 tensor named KIND:PARAMETER:FIRST_ELEMENT, where
// KIND is `weight` or an optimizer state such as `exp_avg`. Pieces do not refer to chunks, padding or ranks, so a
// checkpoint loads in any layout.

namespace trainyard {

constexpr std::string_view kWeightKind = "weight";

struct PieceKind {
  std::string name;
  std::function<Tensor(const Chunk&)> buffer;  ///< Returns the buffer that covers `Chunk::owned`.
};

/// Returns the kinds that a checkpoint holds: the master weights, then the optimizer state.
std::vector<PieceKind> state_kinds(const OptimizerSettings& optimizer);

/// A rank's share of the trained chunks.
struct Pieces {
  std::vector<StoredTensor> stored;
  Tensors values;  ///< Flat tensors whose concatenation is the data of `stored`.
};

/// Lists this rank's pieces. The values are views of the chunks, not copies.
Pieces list_pieces(Chunks& chunks, const std::vector<PieceKind>& kinds);

struct WrittenPieces {
  CheckpointFile file;
  bool are_finite = true;
};

/// Writes the rank's file into `folder`, and syncs it.
WrittenPieces write_pieces(const fs::path& folder, int rank, const Pieces& pieces);

/// Reads any range of a parameter from a checkpoint, across the files of all ranks.
class PieceReader {
 public:
  explicit PieceReader(const Checkpoint& checkpoint);

  /// Throws FileError if the pieces do not exactly cover a tensor of this size.
  [[nodiscard]] Tensor read(std::string_view kind, const TensorSpec& tensor, Range range) const;

  /// Loads the saved optimizer state into the chunks.
  void load_optimizer_state(Chunks& chunks, const OptimizerSettings& optimizer) const;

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
