#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/cpu_threads.h"
#include "kernels/cpu_tiles.h"

// One thread's part of a CPU matmul: a block of the result. It goes through the depth in passes. A pass packs its part
// of the right operand, and multiplies each tile of the left operand by it. Sums stay in fp32 until the last pass.

namespace trainyard::cpu {

constexpr Index kTileRows = 96;
/// These keep a packed panel and a tile in the L2 cache. A pass has room for small slices beside a full one.
constexpr Index kMaxSliceWords = 288;
constexpr Index kMaxPassWords = 384;
constexpr Index kMaxBlockColumns = 9 * kPanel;
constexpr Index kMaxBlockElements = 1 << 19;

/// A matrix of any dtype. One of its strides is 1.
struct Matrix {
  void* first;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride;

  [[nodiscard]] Matrix transposed() const { return {first, columns, rows, column_stride, row_stride}; }
  [[nodiscard]] bool is_row_major() const { return column_stride == 1; }

  template <typename Type>
  [[nodiscard]] View<Type> view() const {
    return {static_cast<Type::Bits*>(first), row_stride, column_stride};
  }
};

/// One product of a sum, and the part of the result that it covers, which starts at a multiple of kPanel.
struct Term {
  Matrix a;
  Matrix b;
  Span rows;
  Span columns;
};

/// A part of a term's depth.
struct Slice {
  const Term* term;
  Span depth;
  Index first_word;  ///< Its place among the packed slices of its pass.
};

using Pass = std::vector<Slice>;

struct Output {
  Matrix matrix;
  bool is_fp32;  ///< If not, it has the operands' dtype.
  float scale;
  Result result;
};

/// One thread's buffers. Only the pages that it uses become resident.
struct alignas(64) Scratch {
  std::array<float, kTileRows * kMaxPassWords> left;
  std::array<float, kMaxPassWords * kMaxBlockColumns> right;
  std::array<float, kTileRows * kPanel> transposed;
  std::array<float, kMaxBlockElements> sums;

  static Scratch& of_this_thread() {
    thread_local const auto kScratch = std::make_unique_for_overwrite<Scratch>();
    return *kScratch;
  }
};

template <typename Word, typename Type>
class BlockGemm {
 public:
  BlockGemm(const Output& out, Span rows, Span columns, VectorUnit unit)
      : out_(out), rows_(rows), columns_(columns), unit_(unit), scratch_(Scratch::of_this_thread()) {}

  /// The first slice must cover the whole result.
  void run(std::span<const Pass> passes) {
    for (const Pass& pass : passes) {
      for (const Slice& slice : pass) pack_columns(slice);
      for (Index row = rows_.first; row < rows_.end(); row += kTileRows) {
        run_row(passes, pass, Span{row, kTileRows}.within(rows_));
      }
    }
    release_matrix_unit();
  }

 private:
  void run_row(std::span<const Pass> passes, const Pass& pass, Span rows) {
    std::array<Tile, kMaxPassWords / kGrain> lefts;
    for (std::size_t i = 0; i < pass.size(); ++i) lefts[i] = left_tile(pass[i], rows.within(pass[i].term->rows));
    for (Index column = columns_.first; column < columns_.end(); column += kPanel) {
      const Span columns = Span{column, kPanel}.within(columns_);
      // A single pass needs only one tile of sums at a time, which then stays in the L1 cache.
      const Index place = (column - columns_.first) * padded(rows_.count) + (rows.first - rows_.first) * kPanel;
      const Tile sums{scratch_.sums.data() + (passes.size() == 1 ? 0 : place), kPanel};
      for (std::size_t i = 0; i < pass.size(); ++i) {
        const Slice& slice = pass[i];
        const Span own_rows = rows.within(slice.term->rows);
        const Span own_columns = columns.within(slice.term->columns);
        if (own_rows.count <= 0 || own_columns.count <= 0) continue;
        tile_matmul<Word>(lefts[i], right_panels(slice, column), sums.from(own_rows.first - rows.first),
                          {own_rows.count, slice.depth.count, own_columns.count},
                          &slice == passes.front().data() ? Result::kOverwrite : Result::kAccumulate);
      }
      if (&pass == &passes.back()) write(sums.view(), rows, columns);
    }
  }

  [[nodiscard]] Tile right_panels(const Slice& slice, Index first_column) const {
    const Tile panels{scratch_.right.data() + slice.first_word * kMaxBlockColumns, kPanel,
                      padded_words<Word>(slice.depth.count) * kPanel};
    return panels.from(0, first_column - columns_.first);
  }

  void pack_columns(const Slice& slice) const {
    const Term& term = *slice.term;
    const Span columns = columns_.within(term.columns);
    if (columns.count <= 0) return;
    const View<Type> from = term.b.view<Type>().from(slice.depth.first, columns.first - term.columns.first);
    with_instructions(unit_, [&](auto lanes) {
      pack_right<decltype(lanes)::value, Word>(from, slice.depth.count, columns.count,
                                               right_panels(slice, columns.first));
    });
  }

  /// Returns the rows where they are if they need no conversion or padding, and otherwise a packed copy.
  [[nodiscard]] Tile left_tile(const Slice& slice, Span rows) const {
    if (rows.count <= 0) return {};
    const Term& term = *slice.term;
    const View<Type> from = term.a.view<Type>().from(rows.first - term.rows.first, slice.depth.first);
    const Index depth = slice.depth.count;
    if (std::is_same_v<Word, Type> && from.column_stride == 1 && from.row_stride % kPerWord<Word> == 0 &&
        rows.count == padded(rows.count) && depth == kernel_depth<Word>(depth)) {
      // A narrow block has too little work to hide the micro-kernel's scattered reads from main memory.
      if (columns_.count <= 2 * kPanel) prefetch_rows(from, rows.count, depth);
      return {reinterpret_cast<float*>(from.first), from.row_stride / kPerWord<Word>};
    }
    const Tile to{scratch_.left.data() + slice.first_word * kTileRows, padded_words<Word>(depth)};
    with_instructions(unit_, [&](auto lanes) { pack_left<decltype(lanes)::value, Word>(from, rows.count, depth, to); });
    return to;
  }

  static void prefetch_rows(View<Type> rows, Index count, Index width) {
    constexpr Index kLine = 64 / sizeof(typename Type::Bits);
    for (Index row = 0; row < count; ++row) {
      for (Index column = 0; column < width; column += kLine) __builtin_prefetch(rows[row] + column, 0, 2);
    }
  }

  void write(View<Fp32> sums, Span rows, Span columns) const {
    with_instructions(unit_, [&](auto lanes) {
      Matrix to = out_.matrix;
      if (!to.is_row_major()) {
        const Tile transposed{scratch_.transposed.data(), kTileRows};
        pack_left<decltype(lanes)::value, Fp32>(sums.transposed(), padded(columns.count), padded(rows.count),
                                                transposed);
        sums = transposed.view();
        to = to.transposed();
        std::swap(rows, columns);
      }
      const auto write_as = [&]<typename OutType>(OutType) {
        write_rows(sums, to.view<OutType>().from(rows.first, columns.first), rows.count, columns.count, out_.scale,
                   out_.result);
      };
      out_.is_fp32 ? write_as(Fp32()) : write_as(Type());
    });
  }

  const Output& out_;
  Span rows_;
  Span columns_;
  VectorUnit unit_;
  Scratch& scratch_;
};

}  // namespace trainyard::cpu
