// cuBLAS checks its arguments and takes time. The values come from the ATen operator that calls it.

#include <cublasLt.h>
#include <cublas_v2.h>

#include "streams.h"

using namespace sim;

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace {

constexpr cublasStatus_t kSuccess = CUBLAS_STATUS_SUCCESS;

struct Matrix {
  cudaDataType type = CUDA_R_32F;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;

  [[nodiscard]] double bytes() const { return static_cast<double>(rows * columns * (type == CUDA_R_32F ? 4 : 2)); }
};

Matrix operand(cudaDataType type, cublasOperation_t operation, int rows, int columns, int stride) {
  return operation == CUBLAS_OP_N ? Matrix{type, rows, columns, stride} : Matrix{type, columns, rows, stride};
}

cublasStatus_t multiply(cudaStream_t handle, const Matrix& a, const Matrix& b, const Matrix& c, int batches = 1) {
  Stream& stream = stream_of(handle);
  for (const Matrix& matrix : {a, b, c}) {
    if (matrix.stride < matrix.rows) fail("illegal launch: a matmul's leading dimension is less than its rows");
  }
  if (a.type == CUDA_R_16BF && stream.gpu().capability < 80) return CUBLAS_STATUS_NOT_SUPPORTED;
  const double flops = 2 * static_cast<double>(a.rows * a.columns) * static_cast<double>(c.columns);
  const double bytes = a.bytes() + b.bytes() + c.bytes();
  launch_foreign_kernel("a matmul", stream,
                        kernel_seconds(stream.gpu(), batches * bytes, batches * flops, a.type == CUDA_R_32F));
  return kSuccess;
}

const Matrix& matrix_of(cublasLtMatrixLayout_t layout) { return *reinterpret_cast<Matrix*>(layout); }

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  constexpr std::int64_t kHandleBytes = 64 * kMebibyte;
  use_device(current_device());
  if (has_fault("cublas-memory") || !take_memory(machine().visible.at(current_device()), kHandleBytes)) {
    return CUBLAS_STATUS_ALLOC_FAILED;
  }
  *handle = new cublasContext();
  return kSuccess;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return kSuccess;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return kSuccess;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  handle->math = math;
  return kSuccess;
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* math) {
  *math = handle->math;
  return kSuccess;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void*, std::size_t) { return kSuccess; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m,
                                          int n, int k, const void*, const void*, cudaDataType a, int lda, long long,
                                          const void*, cudaDataType b, int ldb, long long, const void*, void*,
                                          cudaDataType c, int ldc, long long, int batches, cublasComputeType_t,
                                          cublasGemmAlgo_t) {
  return multiply(handle->stream, operand(a, on_a, m, k, lda), operand(b, on_b, k, n, ldb), {c, m, n, ldc}, batches);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,
                            const void*, const void*, cudaDataType a, int lda, const void*, cudaDataType b, int ldb,
                            const void*, void*, cudaDataType c, int ldc, cublasComputeType_t, cublasGemmAlgo_t) {
  return multiply(handle->stream, operand(a, on_a, m, k, lda), operand(b, on_b, k, n, ldb), {c, m, n, ldc});
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m,
                                         int n, int k, const float*, const float*, int lda, long long, const float*,
                                         int ldb, long long, const float*, float*, int ldc, long long, int batches) {
  return multiply(handle->stream, operand(CUDA_R_32F, on_a, m, k, lda), operand(CUDA_R_32F, on_b, k, n, ldb),
                  {CUDA_R_32F, m, n, ldc}, batches);
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,
                           const float* alpha, const float* a, int lda, const float* b, int ldb, const float* beta,
                           float* c, int ldc) {
  return cublasSgemmStridedBatched(handle, on_a, on_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

cublasStatus_t cublasSgemv(cublasHandle_t handle, cublasOperation_t on_a, int m, int n, const float*, const float*,
                           int lda, const float*, int, const float*, float*, int) {
  const int inputs = on_a == CUBLAS_OP_N ? n : m;
  const int outputs = m + n - inputs;
  return multiply(handle->stream, {CUDA_R_32F, m, n, lda}, {CUDA_R_32F, inputs, 1, inputs},
                  {CUDA_R_32F, outputs, 1, outputs});
}

// cuBLASLt, which LibTorch takes for a matmul with a bias.

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, std::int64_t stride) {
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
      new Matrix{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), stride});
  return kSuccess;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete &matrix_of(layout);
  return kSuccess;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t*, cublasComputeType_t, cudaDataType_t) { return kSuccess; }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t) { return kSuccess; }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t*) { return kSuccess; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t) { return kSuccess; }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, const void*,
                                              std::size_t) {
  return kSuccess;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, std::size_t) {
  return kSuccess;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t*,
                                              int* found) {
  *found = 1;
  return kSuccess;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*,
                              cublasLtMatrixLayout_t a, const void*, cublasLtMatrixLayout_t b, const void*, const void*,
                              cublasLtMatrixLayout_t, void*, cublasLtMatrixLayout_t result, const cublasLtMatmulAlgo_t*,
                              void*, std::size_t, cudaStream_t stream) {
  return multiply(stream, matrix_of(a), matrix_of(b), matrix_of(result));
}

}  // extern "C"
