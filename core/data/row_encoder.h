#pragma once

#include <exception>
#include <span>
#include <vector>

#include "data/row_shapes.h"
#include "data/rows.h"

namespace trainyard {

struct EncodedRow {
  LabelledTokens tokens;       ///< Whole, however long. None for an empty document.
  std::exception_ptr failure;  ///< A FileError where the row is at fault.
};

/// Turns rows into tokens and labels, as the recipe's task wants them.
class RowEncoder {
 public:
  RowEncoder(const Recipe& recipe, TextFormat format);

  /// Uses every usable core. Each row's result stands at its own index, so nothing depends on the threads.
  [[nodiscard]] std::vector<EncodedRow> encode(const DataFile& file, std::span<const RawRow> rows) const;

 private:
  [[nodiscard]] LabelledTokens encode_row(const DataFile& file, const RawRow& row) const;
  [[nodiscard]] LabelledTokens encode_example(const Example& example) const;
  [[nodiscard]] LabelledTokens ended(LabelledTokens tokens) const;

  RowShapes shapes_;
  TextFormat format_;
  Task task_;
};

}  // namespace trainyard
