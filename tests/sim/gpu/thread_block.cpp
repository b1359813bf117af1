#include "thread_block.h"

#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <vector>

namespace sim {
namespace {

using boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;

struct Barrier {
  unsigned expected = 0;  ///< Threads that have not returned.
  unsigned arrived = 0;
  std::uint64_t round = 0;
};

class Block {
 public:
  Block(Extent size, Extent& index) : size_(size), index_(index), threads_(size.x * size.y * size.z) {
    whole_.expected = threads_;
    for (unsigned thread = 0; thread < threads_; ++thread) ++warps_.at(thread / kWarp).expected;
  }

  void run(const std::function<void()>& body) {
    // An odd size, so that the stacks' tops do not all share a set of the cache.
    thread_local boost::context::pooled_fixedsize_stack stacks(32 * 1024 + 320);
    std::vector<fiber> waiting;
    for (unsigned next = 0; next < threads_;) {
      fiber lane(std::allocator_arg, stacks, [&](fiber&& scheduler) {
        scheduler_ = std::move(scheduler);
        while (next < threads_) {
          enter(next++);
          body();
          for (Barrier* barrier : {&whole_, &own_warp()}) leave(*barrier);
        }
        return std::move(scheduler_);
      });
      lane = std::move(lane).resume();
      if (lane) waiting.push_back(std::move(lane));
    }
    while (!waiting.empty()) {
      has_moved_ = false;
      for (fiber& lane : waiting) lane = std::move(lane).resume();
      std::erase_if(waiting, [](const fiber& lane) { return !lane; });
      if (!has_moved_) fail("illegal launch: the threads of a block wait for each other at different barriers");
    }
  }

  void wait_for_all() { wait(whole_); }

  std::uint32_t exchange(std::uint32_t value, unsigned lane_mask) {
    // Two sets in turn, so that a lane that runs ahead overwrites nothing that another has yet to read.
    auto& values = exchanged_.at(own_warp().round % 2);
    values.at(running_) = value;
    wait(own_warp());
    return values.at(running_ ^ lane_mask);
  }

 private:
  Barrier& own_warp() { return warps_.at(running_ / kWarp); }

  void enter(unsigned thread) {
    running_ = thread;
    index_ = {thread % size_.x, thread / size_.x % size_.y, thread / (size_.x * size_.y)};
  }

  void open_if_full(Barrier& barrier) {
    has_moved_ = true;
    if (barrier.arrived == 0 || barrier.arrived < barrier.expected) return;
    barrier.arrived = 0;
    ++barrier.round;
  }

  void leave(Barrier& barrier) {
    --barrier.expected;
    open_if_full(barrier);
  }

  void wait(Barrier& barrier) {
    const std::uint64_t round = barrier.round;
    const unsigned thread = running_;
    const Extent index = index_;
    ++barrier.arrived;
    open_if_full(barrier);
    while (barrier.round == round) scheduler_ = std::move(scheduler_).resume();
    running_ = thread;
    index_ = index;
  }

  Extent size_;
  Extent& index_;
  unsigned threads_;
  unsigned running_ = 0;
  bool has_moved_ = false;
  fiber scheduler_;
  Barrier whole_;
  std::array<Barrier, kMostThreads / kWarp> warps_{};
  std::array<std::array<std::uint32_t, kMostThreads>, 2> exchanged_{};
};

Block* running_block = nullptr;

}  // namespace

void run_block(Extent block, Extent& index, const std::function<void()>& thread) {
  const auto guard = lock();
  Block threads(block, index);
  running_block = &threads;
  threads.run(thread);
  running_block = nullptr;
}

void wait_for_block() { running_block->wait_for_all(); }

std::uint32_t exchange_in_warp(std::uint32_t value, unsigned lane_mask) {
  return running_block->exchange(value, lane_mask);
}

}  // namespace sim
