#include "checkpoint/mxfp4_files.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include "checkpoint/tensor_files.h"
#include "kernels/mxfp4.h"
#include "parallel/chunks.h"

namespace trainyard {
namespace {

constexpr std::int64_t kGroupBytes = kMxfp4GroupElements / 2;

struct Groups {
  Tensor codes;   ///< [groups, 16]
  Tensor scales;  ///< [groups]
};

Groups read_groups(const BaseWeights& base, TensorId tensor, Range range) {
  Groups groups{at::empty({range.size(), kGroupBytes}, at::kByte), at::empty({range.size()}, at::kByte)};
  base.files().read(base.stored(tensor).name, range.begin * kGroupBytes, bytes_of(groups.codes));
  base.files().read(base.scales(tensor)->name, range.begin, bytes_of(groups.scales));
  return groups;
}

/// The file's matrix is [outputs, inputs], so a range of inputs is in every row of it. Only those are dequantized.
Tensor read_from_expert(const BaseWeights& base, TensorId tensor, std::int64_t expert, Range range) {
  const std::int64_t outputs = base.scales(tensor)->shape[1];
  const std::int64_t row_groups = base.scales(tensor)->shape[2];
  const Groups all = read_groups(base, tensor, {expert * outputs * row_groups, (expert + 1) * outputs * row_groups});
  const std::int64_t column_elements = kMxfp4GroupElements * outputs;
  const Range columns{range.begin / column_elements, (range.end + column_elements - 1) / column_elements};
  const auto wanted = [&](const Tensor& groups) {
    return groups.unflatten(0, {outputs, row_groups}).slice(1, columns.begin, columns.end);
  };
  const Tensor values = dequantize_mxfp4(pack_mxfp4(wanted(all.codes), wanted(all.scales)), at::kBFloat16);
  return part_of(values.view({outputs, -1}).t().flatten(), range.relative_to(columns.begin * column_elements));
}

}  // namespace

Tensor read_mxfp4_blocks(const BaseWeights& base, TensorId tensor, Range blocks) {
  constexpr std::int64_t kBlockGroups = kNf4Elements / kMxfp4GroupElements;
  const Groups groups = read_groups(base, tensor, {blocks.begin * kBlockGroups, blocks.end * kBlockGroups});
  return pack_mxfp4(groups.codes, groups.scales);
}

Tensor read_mxfp4_elements(const BaseWeights& base, TensorId tensor, Range range) {
  const std::vector<std::int64_t>& shape = base.scales(tensor)->shape;
  const std::int64_t matrix = shape[1] * shape[2] * kMxfp4GroupElements;
  Tensors parts;
  for (std::int64_t expert = range.begin / matrix; expert * matrix < range.end; ++expert) {
    parts.push_back(read_from_expert(base, tensor, expert, range.relative_to(expert * matrix).overlap({0, matrix})));
  }
  return parts.size() == 1 ? parts.front() : at::cat(parts);
}

}  // namespace trainyard
