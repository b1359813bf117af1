#pragma once

#include "parallel/rendezvous.h"

namespace trainyard {

/// Like Rendezvous::init_mesh(), but on GPUs it also tests every kind of collective and send that the run will use,
/// which makes NCCL allocate its buffers too. Throws FinalError if a test hangs or delivers wrong data.
Mesh init_checked_mesh(const Rendezvous& rendezvous, const ParallelSettings& parallel, std::size_t embedding_stage);

/// Returns fp32 integers that vary with the index and with `key`, and are small enough to sum exactly.
Tensor link_test_pattern(int key, std::int64_t elements);

}  // namespace trainyard
