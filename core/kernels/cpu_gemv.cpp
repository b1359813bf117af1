#include "kernels/cpu_gemv.h"

#include <vector>

#include "kernels/cpu_dot.h"
#include "kernels/cpu_threads.h"
#include "kernels/cpu_tiles.h"

namespace trainyard::cpu {
namespace {

/// One product of the sum.
template <typename Type>
struct Term {
  SmallRows queries;
  View<Type> weights;
  Index depth;
  Span columns;

  Term(const Tensor& a, const Tensor& b, Index first_column, VectorUnit unit)
      : queries(a.size(0), a.size(1)),
        weights{static_cast<Type::Bits*>(b.data_ptr()), b.stride(1)},
        depth(a.size(1)),
        columns{first_column, b.size(1)} {
    const Tensor rows = a.contiguous();
    const View<Type> from{static_cast<Type::Bits*>(rows.data_ptr()), depth};
    const Index count = a.size(0);
    with_instructions(unit, [&](auto) { widen_rows(from, queries.view(), count, depth); });
  }
};

template <typename Type, typename OutType>
void gemv(const Tensor& out, std::vector<Term<Type>>& terms, const GemmOptions& options, VectorUnit unit) {
  constexpr Index kBand = 32;
  const Index rows = out.size(0);
  const Index width = out.size(1);
  const View<OutType> to{static_cast<OutType::Bits*>(out.data_ptr()), out.stride(0)};
  for_each_on(unit, divide_up(width, kBand), kBand * terms.front().depth, [&](Index item, auto lanes) {
    const Span band = Span{item * kBand, kBand}.within({0, width});
    std::array<float, kMaxQueries*(kBand + kGrain)> storage{};
    const View<Fp32> sums{storage.data(), kBand + kGrain};
    for (Term<Type>& term : terms) {
      const Span part = band.within(term.columns);
      if (part.count <= 0) continue;
      with_query_count(rows, [&](auto count) {
        add_dot_products<decltype(lanes)::value, decltype(count)::value>(
            term.queries.view(), term.weights.from(part.first - term.columns.first), part.count, term.depth,
            sums.from(0, part.first - band.first));
      });
    }
    write_rows(sums, to.from(0, band.first), rows, band.count, static_cast<float>(options.scale),
               options.accumulate ? Result::kAccumulate : Result::kOverwrite);
  });
}

}  // namespace
}  // namespace trainyard::cpu

namespace trainyard {

bool is_gemv(const Tensor& out, const Tensor& b, const GemmOptions& options) {
  return out.size(0) <= cpu::kMaxQueries && out.stride(1) == 1 && b.stride(0) == 1 &&
         std::ranges::all_of(options.extras, [](const Product& extra) { return extra.b.stride(0) == 1; });
}

void cpu_gemv(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options, VectorUnit unit) {
  cpu::dispatch_dtype(a.scalar_type(), [&]<typename Type>(Type) {
    std::vector<cpu::Term<Type>> terms;
    terms.emplace_back(a, b, 0, unit);
    for (const Product& extra : options.extras) terms.emplace_back(extra.a, extra.b, extra.first_column, unit);
    if (out.scalar_type() == at::kFloat) {
      cpu::gemv<Type, cpu::Fp32>(out, terms, options, unit);
    } else {
      cpu::gemv<Type, Type>(out, terms, options, unit);
    }
  });
}

}  // namespace trainyard
