#pragma once

#include "parallel/mesh.h"

namespace trainyard {

/// As Meeting::form_mesh(). Between GPUs it then tries every kind of collective and message that the run will use,
/// which also makes NCCL take its buffers. Throws FinalError, with what to do, if one hangs or delivers wrong data.
Mesh form_checked_mesh(const Meeting& meeting, const ParallelSettings& parallel, std::size_t embedding_stage);

}  // namespace trainyard
