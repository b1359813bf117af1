// Matmuls in which each expert has its own rows and its own matrix. NVRTC compiles this file after gpu_experts.cu.
//
// A block of eight warps computes one tile of the result. It goes through the depth in steps: the threads copy both
// operands' part to shared memory, dequantizing it if needed, and request the next part while they multiply.

constexpr int kTile = 128;
constexpr int kStep = 32;
constexpr int kTileThreads = 256;
/// A warp's part of the tile is kWarpRows x kWarpColumns fragments, each kFragment square.
constexpr int kFragment = 16;
constexpr int kWarpRows = 2;
constexpr int kWarpColumns = 4;
/// Shifts each line in shared memory by 16 bytes, so that a fragment's lines lie in different banks.
constexpr int kSkew = 16 / sizeof(Element);

/// A pack's bits, which stay in 32-bit registers while the load is under way.
struct alignas(16) Words {
  unsigned at[sizeof(Pack) / 4];
};

struct alignas(128) TileMemory {
  Element a[kTile * (kStep + kSkew)];
  Element b[kTile * (kStep + kSkew)];
  float fragments[kTileThreads / kWarp][kFragment * kFragment];
  Levels levels;
};

/// A row-major matrix that starts at element `first` of `data`.
struct Source {
  const void* data;
  Index first;
  StoredMatrix layout;

  __device__ bool is_quantized() const { return layout.storage == Storage::kNf4 || layout.storage == Storage::kMxfp4; }
  __device__ const unsigned* block_of(Index at) const { return static_cast<const unsigned*>(data) + (at >> 6) * 9; }
  __device__ float scale_of(unsigned last_word, Index at) const {
    return layout.storage == Storage::kNf4 ? float_of(last_word) : mxfp4_scale(last_word, (at >> 5) & 1);
  }

  __device__ float value(Index at, const Levels& levels) const {
    if (layout.storage == Storage::kElements) return to_float(static_cast<const Element*>(data)[at]);
    if (layout.storage == Storage::kFp32) return static_cast<const float*>(data)[at];
    return levels.at[(block_of(at)[(at >> 3) & 7] >> (4 * (at & 7))) & 15] * scale_of(block_of(at)[8], at);
  }

  /// Returns a pack of elements, or a word of codes and the last word of its block.
  __device__ Words fetch(Index at) const {
    if (layout.storage == Storage::kElements) return static_cast<const Words*>(data)[at >> 3];
    Words words{};
    if (is_quantized()) {
      words.at[0] = block_of(at)[(at >> 3) & 7];
      words.at[1] = block_of(at)[8];
    } else {
      const Values values = static_cast<const Values*>(data)[at >> 3];
      Pack pack;
      store(&pack, values);
      memcpy(&words, &pack, sizeof(words));
    }
    return words;
  }
};

/// One operand's way into shared memory. With `DepthFirst`, the depth runs down its lines, and otherwise along them.
template <bool DepthFirst>
struct Operand {
  static constexpr int kPacksPerLine = (DepthFirst ? kTile : kStep) / kLanes;
  static constexpr int kStride = kPacksPerLine * kLanes + kSkew;
  static constexpr int kPacksPerThread = kTile * kStep / kLanes / kTileThreads;

  Source source;
  int corner;  ///< The tile's first row or column in the result.
  Words fetched[kPacksPerThread];

  __device__ static int offset(int place, int depth) {
    return DepthFirst ? depth * kStride + place : place * kStride + depth;
  }
  __device__ static int line_of(int pack) { return (threadIdx.x + pack * kTileThreads) / kPacksPerLine; }
  __device__ static int column_of_thread() { return threadIdx.x % kPacksPerLine * kLanes; }

  /// Returns how many of a pack's elements are inside the matrix, and sets `at` to the first.
  __device__ int locate(int pack, int depth, Index& at) const {
    const int line = line_of(pack) + (DepthFirst ? depth : corner);
    const int column = column_of_thread() + (DepthFirst ? corner : depth);
    at = source.first + static_cast<Index>(line) * source.layout.width + column;
    return line < source.layout.lines ? source.layout.width - column : 0;
  }

  __device__ void fetch(int depth) {
    if (source.layout.width % kLanes != 0) return;
#pragma unroll
    for (int pack = 0; pack < kPacksPerThread; ++pack) {
      Index at;
      fetched[pack] = locate(pack, depth, at) > 0 ? source.fetch(at) : Words{};
    }
  }

  __device__ void share(int depth, Element* tile, const Levels& levels) const {
#pragma unroll
    for (int pack = 0; pack < kPacksPerThread; ++pack) {
      Element* to = tile + line_of(pack) * kStride + column_of_thread();
      Index at;
      const int inside = locate(pack, depth, at);
      if (source.layout.width % kLanes != 0) {
#pragma unroll 1
        for (int i = 0; i < kLanes; ++i) to[i] = from_float(i < inside ? source.value(at + i, levels) : 0);
      } else if (source.is_quantized()) {
        const float scale = source.scale_of(fetched[pack].at[1], at);
        Values values;
        for (int i = 0; i < kLanes; ++i) values.at[i] = levels.at[(fetched[pack].at[0] >> (4 * i)) & 15] * scale;
        store(reinterpret_cast<Pack*>(to), values);
      } else {
        *reinterpret_cast<Words*>(to) = fetched[pack];
      }
    }
  }
};

/// A thread's share of its warp's sums: eight elements of each fragment.
struct WarpSums {
  float at[kWarpRows][kWarpColumns][8];
};

#if defined(__CUDA_ARCH__) && (defined(ELEMENT_FP16) || defined(ELEMENT_BF16))
// Tensor cores, through the intrinsics behind nvcuda::wmma. A layout is 0 for row-major and 1 for column-major.
#ifdef ELEMENT_BF16
#define WMMA(operation) __mma_bf16_m16n16k16_##operation
#define WMMA_MULTIPLY WMMA(mma_f32)
#else
#define WMMA(operation) __hmma_m16n16k16_##operation
#define WMMA_MULTIPLY WMMA(mma_f32f32)
#endif

template <bool DepthFirstA, bool DepthFirstB, int Columns>
__device__ __forceinline__ void multiply_step(WarpSums& sums, const Element* a, const Element* b) {
  using A = Operand<DepthFirstA>;
  using B = Operand<DepthFirstB>;
  constexpr int kLayoutA = DepthFirstA ? 1 : 0;
  constexpr int kLayoutB = DepthFirstB ? 0 : 1;
#pragma unroll
  for (int depth = 0; depth < kStep; depth += kFragment) {
    int left[kWarpRows][8];
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) {
      WMMA(ld_a)(left[i], reinterpret_cast<const int*>(a + A::offset(i * kFragment, depth)), A::kStride, kLayoutA);
    }
#pragma unroll
    for (int j = 0; j < Columns; ++j) {
      int right[8];
      WMMA(ld_b)(right, reinterpret_cast<const int*>(b + B::offset(j * kFragment, depth)), B::kStride, kLayoutB);
#pragma unroll
      for (int i = 0; i < kWarpRows; ++i) {
        WMMA_MULTIPLY(sums.at[i][j], left[i], right, sums.at[i][j], 2 * kLayoutA + kLayoutB, 0);
      }
    }
  }
}

__device__ __forceinline__ void store_fragment(float* to, const float* sums) {
  __hmma_m16n16k16_st_c_f32(to, sums, kFragment, 0);
}
#else
// Plain multiply-adds, for fp32 and the simulator. A thread has two rows and four columns of each fragment.
__device__ int row_in_fragment(int element) { return threadIdx.x % kWarp / 4 + element / 4 * 8; }
__device__ int column_in_fragment(int element) { return threadIdx.x % 4 + element % 4 * 4; }

template <bool DepthFirstA, bool DepthFirstB, int Columns>
__device__ __forceinline__ void multiply_step(WarpSums& sums, const Element* a, const Element* b) {
#pragma unroll 2
  for (int depth = 0; depth < kStep; ++depth) {
    float left[kWarpRows * 2];
    float right[Columns * 4];
#pragma unroll
    for (int i = 0; i < kWarpRows * 2; ++i) {
      left[i] = to_float(a[Operand<DepthFirstA>::offset(i / 2 * kFragment + row_in_fragment(i % 2 * 4), depth)]);
    }
#pragma unroll
    for (int j = 0; j < Columns * 4; ++j) {
      right[j] = to_float(b[Operand<DepthFirstB>::offset(j / 4 * kFragment + column_in_fragment(j % 4), depth)]);
    }
#pragma unroll
    for (int i = 0; i < kWarpRows * 2; ++i) {
#pragma unroll
      for (int j = 0; j < Columns * 4; ++j) sums.at[i / 2][j / 4][i % 2 * 4 + j % 4] += left[i] * right[j];
    }
  }
}

__device__ __forceinline__ void store_fragment(float* to, const float* sums) {
#pragma unroll
  for (int i = 0; i < 8; ++i) to[row_in_fragment(i) * kFragment + column_in_fragment(i)] = sums[i];
}
#endif

/// The sums of the tile at (`row`, `column`) of a result of `rows` x `columns`.
struct ResultTile {
  TileMemory& memory;
  int row;
  int column;
  int rows;
  int columns;
  WarpSums sums;

  __device__ static int warp_row() { return threadIdx.x / kWarp % 4 * kWarpRows * kFragment; }
  __device__ static int warp_column() { return threadIdx.x / kWarp / 4 * kWarpColumns * kFragment; }

  template <bool DepthFirstA, bool DepthFirstB>
  __device__ __forceinline__ void add_product(const Source& left, const Source& right, int depth) {
    Operand<DepthFirstA> a{left, row};
    Operand<DepthFirstB> b{right, column};
    const Element* own_a = memory.a + a.offset(warp_row(), 0);
    const Element* own_b = memory.b + b.offset(warp_column(), 0);
    const int own_columns = row + warp_row() < rows ? columns - column - warp_column() : 0;
    a.fetch(0);
    b.fetch(0);
    for (int first = 0; first < depth; first += kStep) {
      __syncthreads();
      a.share(first, memory.a, memory.levels);
      b.share(first, memory.b, memory.levels);
      __syncthreads();
      a.fetch(first + kStep);
      b.fetch(first + kStep);
      // LoRA's results are often only one fragment wide.
      if (own_columns > kFragment) {
        multiply_step<DepthFirstA, DepthFirstB, kWarpColumns>(sums, own_a, own_b);
      } else if (own_columns > 0) {
        multiply_step<DepthFirstA, DepthFirstB, 1>(sums, own_a, own_b);
      }
    }
  }

  /// Calls `write(row, column, values)` for each pack that starts inside the result.
  template <typename Write>
  __device__ __forceinline__ void for_each_pack(Write write) {
    float* fragment = memory.fragments[threadIdx.x / kWarp];
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int i = 0; i < kWarpRows * kWarpColumns; ++i) {
      const int top = row + warp_row() + i / kWarpColumns * kFragment;
      const int left = column + warp_column() + i % kWarpColumns * kFragment;
      if (top >= rows || left >= columns) continue;
      __syncwarp();
      store_fragment(fragment, sums.at[i / kWarpColumns][i % kWarpColumns]);
      __syncwarp();
      const Values values = reinterpret_cast<const Values*>(fragment)[lane];
      if (top + lane / 2 < rows && left + lane % 2 * kLanes < columns) {
        write(top + lane / 2, left + lane % 2 * kLanes, values);
      }
    }
  }
};

/// Numbering an expert's tiles from here leaves room for each one's partial tile, and needs no prefix sum.
__device__ Index first_tile_of(const Index* bounds, int expert) { return bounds[expert] / kTile + expert; }

/// out = scale·(a0·b0 + a1·b1 + a2·b2), as far as the operands are not null.
extern "C" __global__ void __launch_bounds__(kTileThreads, 2)
    grouped_matmul(const Index* bounds, Element* out, const Element* a0, const char* b0, const Element* a1,
                   const char* b1, const Element* a2, const char* b2, StoredMatrix layout0, StoredMatrix layout1,
                   StoredMatrix layout2, Index /*all_rows*/, int experts, int columns, float scale, Levels levels) {
  __shared__ TileMemory memory;
  const int across = (columns + kTile - 1) / kTile;
  const int tile_row = blockIdx.x / across;
  int expert = 0;
  for (int end = experts; end - expert > 1;) {
    const int middle = (expert + end) / 2;
    const bool is_later = first_tile_of(bounds, middle) > tile_row;
    end = is_later ? middle : end;
    expert = is_later ? expert : middle;
  }
  const Index first_row = bounds[expert];
  const int rows = bounds[expert + 1] - first_row;
  const int row = (tile_row - first_tile_of(bounds, expert)) * kTile;
  if (row >= rows) return;
  if (threadIdx.x == 0) memory.levels = levels;

  ResultTile tile{memory, row, static_cast<int>(blockIdx.x % across * kTile), rows, columns, {}};
#pragma unroll 1
  for (int product = 0; product < 3; ++product) {
    const Element* a = product == 0 ? a0 : (product == 1 ? a1 : a2);
    if (a == nullptr) break;
    const StoredMatrix layout = product == 0 ? layout0 : (product == 1 ? layout1 : layout2);
    const int depth = layout.transposed ? layout.width : layout.lines;
    const Source left{a, first_row * depth, {Storage::kElements, rows, depth, false}};
    const Source right{product == 0 ? b0 : (product == 1 ? b1 : b2), static_cast<Index>(expert) * depth * columns,
                       layout};
    if (layout.transposed) {
      tile.add_product<false, false>(left, right, depth);
    } else {
      tile.add_product<false, true>(left, right, depth);
    }
  }
  tile.for_each_pack([&](int line, int column, Values values) {
    for (float& value : values.at) value *= scale;
    store_columns(out + (first_row + line) * columns, column, columns, values);
  });
}

/// gradient[expert] += aᵀ·b over the expert's rows, where a is `height` wide and b is `width` wide.
extern "C" __global__ void __launch_bounds__(kTileThreads, 2)
    grouped_weight_gradient(const Index* bounds, float* gradient, const Element* a, const Element* b,
                            Index /*all_rows*/, int /*experts*/, int height, int width) {
  __shared__ TileMemory memory;
  const int across = (width + kTile - 1) / kTile;
  const int down = (height + kTile - 1) / kTile;
  const int block = blockIdx.x;
  const int expert = block / (across * down);
  const Index first_row = bounds[expert];
  const int rows = bounds[expert + 1] - first_row;
  if (rows == 0) return;

  ResultTile tile{memory, block / across % down * kTile, block % across * kTile, height, width, {}};
  tile.add_product<true, true>({a, first_row * height, {Storage::kElements, rows, height, false}},
                               {b, first_row * width, {Storage::kElements, rows, width, false}}, rows);
  tile.for_each_pack([&](int line, int column, Values values) {
    float* to = gradient + (static_cast<Index>(expert) * height + line) * width + column;
    if (width % kLanes == 0) {
      const Values before = *reinterpret_cast<Values*>(to);
      for (int i = 0; i < kLanes; ++i) values.at[i] += before.at[i];
      *reinterpret_cast<Values*>(to) = values;
      return;
    }
    for (int i = 0; i < kLanes; ++i) {
      if (column + i < width) to[i] += values.at[i];
    }
  });
}
