// NCCL. Every call blocks until its peers make theirs, and nothing has a tag, so an order of calls that works here
// cannot deadlock for want of buffering.

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <fmt/format.h>
#include <nccl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "peers.h"
#include "streams.h"

using namespace sim;

struct ncclComm {
  int rank;
  int size;
  int device;
  Peers peers;
  std::int64_t buffer_bytes = 0;  ///< Taken at the first call, as NCCL does.
};

namespace {

constexpr std::int64_t kBufferBytes = 384 * kMebibyte;
constexpr double kLatency = 20e-6;

enum class Kind : std::uint8_t { kAllReduce, kReduceScatter, kAllGather, kSend, kReceive };

std::string_view name_of(Kind kind) {
  constexpr std::array kNames = {"all-reduce", "reduce-scatter", "all-gather", "send", "receive"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::size_t element_bytes(ncclDataType_t type) {
  if (type == ncclFloat16 || type == ncclBfloat16) return 2;
  if (type == ncclInt8 || type == ncclUint8) return 1;
  return type == ncclFloat32 || type == ncclInt32 || type == ncclUint32 ? 4 : 8;
}

/// The description of a collective that ranks exchange and compare.
struct Call {
  Kind kind;
  std::size_t count;
  ncclDataType_t type;
  double start = 0;

  [[nodiscard]] std::size_t bytes() const { return count * element_bytes(type); }

  [[nodiscard]] bool answers(const Call& other) const {
    const Kind wanted = kind == Kind::kSend ? Kind::kReceive : kind == Kind::kReceive ? Kind::kSend : kind;
    return other.kind == wanted && other.count == count && other.type == type;
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("{} of {} elements of type {}", name_of(kind), count, static_cast<int>(type));
  }
};

std::vector<int> others_of(const ncclComm& comm) {
  std::vector<int> others(comm.size);
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, comm.rank);
  return others;
}

/// Returns when the last of the ranks can start.
double agree(const ncclComm& comm, const std::vector<int>& others, const Call& own) {
  double start = own.start;
  for (const int other : others) comm.peers.send(other, &own, sizeof own);
  for (const int other : others) {
    Call theirs{};
    comm.peers.receive(other, &theirs, sizeof theirs);
    if (!own.answers(theirs)) {
      fail(fmt::format("ranks disagree on a collective: rank {} calls {}, and rank {} calls {}", comm.rank, own.text(),
                       other, theirs.text()));
    }
    start = std::max(start, theirs.start);
  }
  return start;
}

/// Queues a call that takes `link_bytes` through this rank's link, and with values lets `move` carry them out.
ncclResult_t perform(ncclComm& comm, cudaStream_t handle, Call call, const std::vector<int>& others,
                     std::initializer_list<Access> accesses, double link_bytes, const std::function<void()>& move) try {
  Stream& stream = stream_of(handle);
  if (stream.device != comm.device) {
    fail(fmt::format("wrong device: a communicator of GPU {} is used on a stream of GPU {}", comm.device,
                     stream.device));
  }
  if (comm.buffer_bytes == 0 && comm.size > 1) {
    if (has_fault("nccl-memory") || !take_memory(stream.gpu(), kBufferBytes)) return ncclUnhandledCudaError;
    comm.buffer_bytes = kBufferBytes;
  }
  if (has_fault("hang")) {
    enqueue(stream, {name_of(call.kind), {}, 0, Resource::kLink, std::numeric_limits<double>::infinity()});
    return ncclSuccess;
  }
  call.start = next_start(stream);
  const double start = agree(comm, others, call);
  enqueue(stream,
          {name_of(call.kind), accesses, kLatency + link_bytes / stream.gpu().link_speed, Resource::kLink, start});
  if (call.kind != Kind::kReceive) note_link_bytes(start, link_bytes);
  if (!machine().has_values) return ncclSuccess;
  move();
  if (const Access& last = *std::rbegin(accesses); last.writes && has_fault("corruption")) {
    std::memset(values_at(last.begin), 0, last.bytes);
  }
  return ncclSuccess;
} catch (const PeerLost&) {
  return ncclRemoteError;
}

using Bytes = std::vector<std::byte>;

/// Each rank gives every rank `bytes` of its input, from `stride` times that rank's number. Returns what came, by rank.
std::vector<Bytes> trade(const ncclComm& comm, const void* input, std::size_t bytes, std::size_t stride) {
  const auto* values = static_cast<const std::byte*>(values_at(input));
  std::vector<Bytes> parts(comm.size, Bytes(bytes));
  // One sender at a time, since a socket holds little.
  for (int sender = 0; sender < comm.size; ++sender) {
    if (sender != comm.rank) {
      comm.peers.receive(sender, parts[sender].data(), bytes);
      continue;
    }
    std::memcpy(parts[sender].data(), values + stride * sender, bytes);
    for (const int other : others_of(comm)) comm.peers.send(other, values + stride * other, bytes);
  }
  return parts;
}

/// Each partial sum is rounded, as in a ring all-reduce.
template <typename Element>
void add_up(const std::vector<Bytes>& parts, void* result, std::size_t count) {
  auto* sums = static_cast<Element*>(result);
  std::memcpy(result, parts.front().data(), count * sizeof(Element));
  for (const Bytes& part : std::span(parts).subspan(1)) {
    const auto* values = reinterpret_cast<const Element*>(part.data());
    for (std::size_t i = 0; i < count; ++i) sums[i] = sums[i] + values[i];
  }
}

ncclResult_t reduce(ncclComm& comm, cudaStream_t stream, const Call& call, const void* input, void* output,
                    ncclRedOp_t operation) {
  if (operation != ncclSum || (call.type != ncclFloat32 && element_bytes(call.type) != 2)) {
    fail("of NCCL's reductions, only sums of fp32, bf16 and fp16 are simulated");
  }
  const bool scatters = call.kind == Kind::kReduceScatter;
  const std::size_t whole = call.bytes() * (scatters ? comm.size : 1);
  const double link_bytes = static_cast<double>(whole * (comm.size - 1)) / comm.size * (scatters ? 1 : 2);
  return perform(comm, stream, call, others_of(comm), {{input, whole}, {output, call.bytes(), true}}, link_bytes, [&] {
    const auto add = call.type == ncclFloat32   ? add_up<float>
                     : call.type == ncclFloat16 ? add_up<c10::Half>
                                                : add_up<c10::BFloat16>;
    add(trade(comm, input, call.bytes(), scatters ? call.bytes() : 0), values_at(output), call.count);
  });
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  fmt::format("simulated-nccl-{}-{}", ::getpid(), std::random_device()()).copy(id->internal, sizeof id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* result, int size, ncclUniqueId id, int rank, ncclConfig_t*) try {
  use_device(current_device());
  while (has_fault("connection")) ::pause();
  auto* comm = *result = new ncclComm{rank, size, current_device(), {id.internal, rank, size}};
  const int slot = machine().visible.at(comm->device).slot;
  for (const int other : others_of(*comm)) comm->peers.send(other, &slot, sizeof slot);
  for (const int other : others_of(*comm)) {
    int theirs = 0;
    comm->peers.receive(other, &theirs, sizeof theirs);
    if (theirs == slot) fail(fmt::format("wrong device: ranks {} and {} of a communicator share a GPU", rank, other));
  }
  return ncclSuccess;
} catch (const PeerLost&) {
  return ncclRemoteError;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* error) { return *error = ncclSuccess; }

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  return has_fault("nccl-memory") ? "Cuda failure 2 'out of memory'" : "";
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  host_waits_for_device(comm->device);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  take_memory(machine().visible.at(comm->device), -comm->buffer_bytes);
  delete comm;
  return ncclSuccess;
}

// Another thread may still be inside a call, so the communicator stays.
ncclResult_t ncclCommAbort(ncclComm_t /*comm*/) { return ncclSuccess; }
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return reduce(*comm, stream, {Kind::kAllReduce, count, type}, input, output, operation);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return reduce(*comm, stream, {Kind::kReduceScatter, count, type}, input, output, operation);
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const Call call{Kind::kAllGather, count, type};
  const std::size_t bytes = call.bytes();
  const auto* whole = static_cast<const std::byte*>(output);
  const std::byte* own = whole + bytes * comm->rank;
  // In place, a rank's own part is only read.
  const std::initializer_list<Access> accesses = {{input, bytes},
                                                  {own, bytes, own != input},
                                                  {whole, bytes * comm->rank, true},
                                                  {own + bytes, bytes * (comm->size - comm->rank - 1), true}};
  return perform(*comm, stream, call, others_of(*comm), accesses, static_cast<double>(bytes * (comm->size - 1)), [&] {
    auto* next = static_cast<std::byte*>(values_at(output));
    for (const Bytes& part : trade(*comm, input, bytes, 0)) next = std::ranges::copy(part, next).out;
  });
}

ncclResult_t ncclSend(const void* input, std::size_t count, ncclDataType_t type, int to, ncclComm_t comm,
                      cudaStream_t stream) {
  const Call call{Kind::kSend, count, type};
  return perform(*comm, stream, call, {to}, {{input, call.bytes()}}, static_cast<double>(call.bytes()),
                 [&] { comm->peers.send(to, values_at(input), call.bytes()); });
}

ncclResult_t ncclRecv(void* output, std::size_t count, ncclDataType_t type, int from, ncclComm_t comm,
                      cudaStream_t stream) {
  const Call call{Kind::kReceive, count, type};
  return perform(*comm, stream, call, {from}, {{output, call.bytes(), true}}, static_cast<double>(call.bytes()),
                 [&] { comm->peers.receive(from, values_at(output), call.bytes()); });
}

}  // extern "C"
