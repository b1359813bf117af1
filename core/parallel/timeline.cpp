#include "parallel/timeline.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <utility>

namespace trainyard {

void Timeline::enter(Phase phase) {
  if (phase != phase_) mark(phase);
}

decltype(TimeUse::seconds) Timeline::seconds() {
  mark(phase_);
  if (!marks_.empty()) marks_.back().event.synchronize();
  for (; marks_.size() > 1; marks_.pop_front())
    add(marks_[0].phase, marks_[0].event.elapsedTime(marks_[1].event) / 1000);
  return use_.seconds;
}

void Timeline::mark(Phase phase) {
  const Phase ended = std::exchange(phase_, phase);
  if (!backend_of(device_).is_gpu) {
    add(ended, seconds_since(std::exchange(since_, Clock::now())));
    return;
  }
  // Only BACKEND_DEFAULT events record their time.
  marks_.push_back({phase, c10::Event(device_.type(), c10::EventFlag::BACKEND_DEFAULT)});
  marks_.back().event.record(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
}

void Timeline::add(Phase phase, double seconds) {
  if (phase != Phase::kIdle) use_.seconds.at(static_cast<std::size_t>(phase)) += seconds;
}

}  // namespace trainyard
