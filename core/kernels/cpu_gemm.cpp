#include "kernels/cpu_gemm.h"

#include <ATen/ops/constant_pad_nd.h>

#include <limits>

#include "kernels/cpu_gemm_block.h"
#include "kernels/cpu_gemv.h"

// Plans a CPU matmul: which operand is packed, the passes through the depth, and each thread's blocks of the result.

namespace trainyard::cpu {
namespace {

/// Whether the rows or the columns are contiguous, and do not overlap.
bool is_matrix(const Tensor& x) {
  return (x.stride(1) == 1 && x.stride(0) >= x.size(1)) || (x.stride(0) == 1 && x.stride(1) >= x.size(0));
}

Matrix matrix_of(const Tensor& x) { return {x.data_ptr(), x.size(0), x.size(1), x.stride(0), x.stride(1)}; }

/// A sum of products.
class Sum {
 public:
  void add(const Tensor& a, const Tensor& b, Index first_column) {
    const Index margin = first_column % kPanel;
    const Matrix left = keep(a);
    const Matrix right = keep(margin == 0 ? b : at::constant_pad_nd(b, {margin, 0}));
    terms_.push_back({left, right, {0, left.rows}, {first_column - margin, right.columns}});
  }

  [[nodiscard]] const Term& main() const { return terms_.front(); }

  /// Changes the sum to that of the transposed result, bᵀ·aᵀ.
  void transpose() {
    for (Term& term : terms_) term = {term.b.transposed(), term.a.transposed(), term.columns, term.rows};
  }

  template <typename Word>
  [[nodiscard]] std::vector<Pass> passes() const {
    std::vector<Pass> passes;
    Index used = kMaxPassWords;
    for (const Term& term : terms_) {
      const Index depth = term.a.columns;
      const Index slices = divide_up(padded_words<Word>(depth), kMaxSliceWords);
      const Index words = padded_words<Word>(divide_up(depth, slices));
      for (Index first = 0; first < depth; first += words * kPerWord<Word>) {
        if (used + words > kMaxPassWords) {
          passes.emplace_back();
          used = 0;
        }
        passes.back().push_back({&term, Span{first, words * kPerWord<Word>}.within({0, depth}), used});
        used += words;
      }
    }
    return passes;
  }

 private:
  Matrix keep(const Tensor& x) {
    return matrix_of(operands_.emplace_back(is_matrix(x) ? x : x.clone(at::MemoryFormat::Contiguous)));
  }

  std::vector<Tensor> operands_;
  std::vector<Term> terms_;
};

/// Roughly how many elements a·b would pack or transpose. A row-major left operand is read where it is, so a batch of
/// generation is computed transposed, and never packs its weights.
Index elements_moved(const Matrix& out, const Matrix& a, const Matrix& b) {
  return (a.is_row_major() ? 0 : a.rows * a.columns) + b.rows * b.columns +
         (out.is_row_major() ? 0 : 3 * out.rows * out.columns);
}

struct BlockShape {
  Index rows;
  Index columns;
};

/// Larger blocks repeat less packing, and smaller ones divide more evenly among the threads.
BlockShape choose_block_shape(const Term& term, Index threads) {
  // Packing a column of the right operand takes as long as multiplying it by this many rows.
  constexpr Index kPackingCost = 32;
  const Index left_cost = term.a.is_row_major() ? kPackingCost / 4 : kPackingCost;
  const Index height = term.rows.count;
  const Index width = term.columns.count;
  BlockShape best{};
  Index best_time = std::numeric_limits<Index>::max();
  for (Index columns = std::min(round_up(width, kPanel), kMaxBlockColumns); columns > 0; columns -= kPanel) {
    const Index fewest_parts = divide_up(height, kMaxBlockElements / columns / kTileRows * kTileRows);
    for (Index parts = fewest_parts; parts < fewest_parts + threads; ++parts) {
      const Index rows = padded(divide_up(height, parts));
      const Index rounds = divide_up(divide_up(height, rows) * divide_up(width, columns), threads);
      const Index time = rounds * (rows + kPackingCost) * (std::min(columns, width) + left_cost);
      if (time >= best_time) continue;
      best_time = time;
      best = {rows, columns};
    }
  }
  return best;
}

template <typename Word, typename Type>
void run_blocks(const Sum& sum, const Output& out, VectorUnit unit) {
  // The multiply-adds that take as long as one element of a memory-bound kernel.
  constexpr Index kPerElement = 32;
  const Term& main = sum.main();
  const Index elements = padded(main.rows.count) * padded(main.columns.count) * main.a.columns / kPerElement;
  const BlockShape shape = choose_block_shape(main, useful_threads(elements));
  const Index across = divide_up(main.columns.count, shape.columns);
  const Index blocks = divide_up(main.rows.count, shape.rows) * across;
  const std::vector<Pass> passes = sum.passes<Word>();
  for_each_run(blocks, divide_up(elements, blocks), [&](Index begin, Index end) {
    for (Index block = begin; block < end; ++block) {
      const Span rows = Span{block / across * shape.rows, shape.rows}.within(main.rows);
      const Span columns = Span{block % across * shape.columns, shape.columns}.within(main.columns);
      BlockGemm<Word, Type>(out, rows, columns, unit).run(passes);
    }
  });
}

void check_product(const Tensor& out, const Product& product, at::ScalarType dtype) {
  const auto& [a, b, first_column] = product;
  TORCH_CHECK(a.scalar_type() == dtype && b.scalar_type() == dtype && a.size(1) == b.size(0) && a.size(1) > 0 &&
                  a.size(0) == out.size(0) && first_column >= 0 && first_column + b.size(1) <= out.size(1),
              "A matmul's operands do not fit together.");
}

}  // namespace
}  // namespace trainyard::cpu

namespace trainyard {

void cpu_gemm(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options, VectorUnit unit) {
  if (out.numel() == 0) return;
  const at::ScalarType dtype = a.scalar_type();
  const bool out_is_fp32 = out.scalar_type() == at::kFloat;
  TORCH_CHECK(cpu::is_matrix(out) && b.size(1) == out.size(1) && (out_is_fp32 || out.scalar_type() == dtype),
              "A matmul's result does not fit its operands.");
  cpu::check_product(out, {a, b}, dtype);
  for (const Product& extra : options.extras) cpu::check_product(out, extra, dtype);
  if (is_gemv(out, b, options)) {
    cpu_gemv(out, a, b, options, unit);
    return;
  }

  cpu::Sum sum;
  sum.add(a, b, 0);
  for (const Product& extra : options.extras) sum.add(extra.a, extra.b, extra.first_column);
  cpu::Output output{cpu::matrix_of(out), out_is_fp32, static_cast<float>(options.scale),
                     options.accumulate ? cpu::Result::kAccumulate : cpu::Result::kOverwrite};
  const cpu::Term& main = sum.main();
  if (cpu::elements_moved(output.matrix.transposed(), main.b.transposed(), main.a.transposed()) <
      cpu::elements_moved(output.matrix, main.a, main.b)) {
    sum.transpose();
    output.matrix = output.matrix.transposed();
  }
  cpu::dispatch_word(dtype, unit,
                     [&]<typename Word, typename Type>(Word, Type) { cpu::run_blocks<Word, Type>(sum, output, unit); });
}

}  // namespace trainyard
