// The CUDA runtime: streams and events.

#include <fmt/format.h>

#include "runtime.h"
#include "streams.h"

using namespace sim;

namespace {

struct Event {
  int device = 0;
  Moment moment;
};

Event& event_of(cudaEvent_t handle) { return *reinterpret_cast<Event*>(handle); }

Moment moment_of(cudaEvent_t handle) {
  const auto guard = lock();
  return event_of(handle).moment;
}

cudaError_t query(const Moment& moment) { return host_has_waited_for(moment) ? cudaSuccess : cudaErrorNotReady; }

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  answer(least, 0);
  return answer(greatest, -5);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  if (flags != cudaStreamNonBlocking) fail("a stream that waits for the default stream is not simulated");
  use_device(current_device());
  return answer(stream, reinterpret_cast<cudaStream_t>(new Stream{.device = current_device()}));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  return answer(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status, unsigned long long*,
                                     cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**, std::size_t*) {
  return answer(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* /*mode*/) { return cudaSuccess; }

cudaError_t cudaStreamQuery(cudaStream_t stream) { return query(record(stream_of(stream))); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  host_waits_for(record(stream_of(stream)));
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  use_device(current_device());
  host_waits_for_device(current_device());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  use_device(current_device());
  return answer(event, reinterpret_cast<cudaEvent_t>(new Event{.device = current_device()}));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete &event_of(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const auto guard = lock();
  const Stream& stream = stream_of(handle);
  if (const int device = event_of(event).device; device != stream.device) {
    fail(fmt::format("wrong device: an event of GPU {} is recorded on a stream of GPU {}", device, stream.device));
  }
  event_of(event).moment = record(stream);
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto guard = lock();
  if (!has_fault("lost-wait")) stream_of(stream).now.join(event_of(event).moment);
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return query(moment_of(event)); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  host_waits_for(moment_of(event));
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (cudaEventQuery(start) != cudaSuccess || cudaEventQuery(end) != cudaSuccess) return refuse(cudaErrorNotReady);
  return answer(milliseconds, static_cast<float>(1000 * (moment_of(end).seconds - moment_of(start).seconds)));
}

}  // extern "C"
