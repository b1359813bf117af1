#include "plan/step_time.h"

#include <algorithm>
#include <cmath>

#include "plan/actions.h"

namespace trainyard {
namespace {

using enum ActionKind;

constexpr double kLaunchSeconds = 5e-6;
constexpr double kCollectiveSeconds = 20e-6;
/// Bytes that Adam and the gradient norm read and write per element.
constexpr double kUpdateBytes = 34;
constexpr double kQuantizedBytes = 0.56;
constexpr double kHostMemorySpeed = 20e9;

double real(std::int64_t count) { return static_cast<double>(count); }

/// A roofline estimate of a block's compute time.
class BlockTime {
 public:
  BlockTime(const Plan& plan, std::size_t block)
      : cost_(plan.costs[block]), speeds_(plan.device.speeds), element_bytes_(real(element_bytes(plan.precision))) {
    double elements = 0;
    double unread = 0;
    for (const TensorGroup& group : plan.model.blocks[block]) {
      launches_ += 3;
      for (const TensorId id : group) {
        const TensorSpec& tensor = plan.model.tensors[id];
        elements += real(tensor.elements());
        if (tensor.trained) trained_fraction_ += real(tensor.elements());
        if (!tensor.quantized) continue;
        // A GPU's grouped matmul reads the experts' 4-bit blocks itself.
        if (tensor.shape.size() == 3 && plan.device.backend.is_gpu) {
          unread += real(tensor.elements()) * (1 - kQuantizedBytes / element_bytes_);
        } else {
          dequantize_bytes_ += real(tensor.elements()) * (kQuantizedBytes + element_bytes_);
        }
      }
    }
    trained_fraction_ /= std::max(elements, 1.0);
    // An embedding reads only the rows that it looks up.
    weight_elements_ = std::min(elements, real(cost_.multiply_adds + cost_.idle_weights)) - unread;
    // LoRA's low-rank matmuls read the activations once more.
    activation_bytes_ = real(cost_.saved_bytes + cost_.scratch_bytes) * (plan.model.lora ? 1.3 : 0.6);
  }

  [[nodiscard]] double of(ActionKind kind, const Load& load) const {
    if (kind == kLoss) {
      const double rows = real(load.loss_rows);
      const double logits_bytes = 3 * rows * real(cost_.output_elements()) * element_bytes_;
      return 2 * matmuls(rows, element_bytes_) + weight_gradients(rows) + logits_bytes / speeds_.memory;
    }
    const double rows = real(cost_.rows_are_frames ? load.frames : load.rows);
    // An audio encoder's multiply-adds are counted for each token.
    const double tokens = real(load.rows);
    const double pass = matmuls(tokens, element_bytes_) + dequantize_bytes_ / speeds_.memory;
    const double elementwise = rows * activation_bytes_ / speeds_.memory;
    if (kind != kBackward) return std::max(pass + attention(load) + elementwise, launches_ * kLaunchSeconds);
    return std::max(pass + weight_gradients(tokens) + 2.5 * attention(load) + 2 * elementwise,
                    2 * launches_ * kLaunchSeconds);
  }

 private:
  /// With few rows, a matmul is bound by memory bandwidth.
  [[nodiscard]] double matmuls(double rows, double bytes_per_weight) const {
    return std::max(2 * rows * real(cost_.multiply_adds) / speeds_.matmul,
                    weight_elements_ * bytes_per_weight / speeds_.memory);
  }

  [[nodiscard]] double weight_gradients(double rows) const {
    return trained_fraction_ * matmuls(rows, 2 * sizeof(float));
  }

  /// Attention kernels reach about two thirds of a matmul's FLOP/s.
  [[nodiscard]] double attention(const Load& load) const {
    double pairs = load.squared_lengths / 2;
    if (cost_.attention_window > 0) pairs = std::min(pairs, real(load.rows * cost_.attention_window));
    if (cost_.rows_are_frames) pairs = real(load.frames) * real(load.frames) / real(load.samples);
    return 1.5 * 4 * pairs * real(cost_.query_size) / speeds_.matmul;
  }

  const BlockCost& cost_;
  const DeviceSpeeds& speeds_;
  double element_bytes_;
  double weight_elements_ = 0;
  double trained_fraction_ = 0;
  double dequantize_bytes_ = 0;
  double activation_bytes_ = 0;
  double launches_ = 0;
};

struct Totals {
  double seconds = 0;
  double link_bytes = 0;
};

/// Simulates one rank from one optimizer step to the next. Mirrors Chunks and the Executor.
class StepSimulator {
 public:
  StepSimulator(const Plan& plan, const OffloadPlan& offload_plan, const std::vector<BlockTime>& blocks)
      : plan_(plan),
        offload_plan_(offload_plan),
        blocks_(blocks),
        speeds_(plan.device.speeds),
        done_(plan.chunks.size()) {}

  Totals simulate(const std::vector<Load>& loads) && {
    update();
    for (const Action& action : training_actions(plan_, offload_plan_, loads.size())) {
      if (is_on_chunk(action.kind)) {
        on_chunk(action);
      } else if (is_on_block(action.kind)) {
        for (const std::size_t chunk : plan_.block_chunks[action.target]) wait_for(chunk);
        compute_ += blocks_[action.target].of(action.kind, loads[action.micro_batch]);
      } else {
        on_message(action, loads[action.micro_batch]);
      }
    }
    return {compute_, link_bytes_};
  }

 private:
  /// Queues `seconds` of work on a stream, not before `earliest`. Returns when it ends.
  static double queue(double& stream, double earliest, double seconds) {
    return stream = std::max(stream, earliest) + seconds;
  }

  double send(double earliest, double bytes) {
    link_bytes_ += bytes;
    return bytes == 0 ? earliest : queue(link_, earliest, kCollectiveSeconds + bytes / speeds_.link);
  }

  void wait_for(std::size_t chunk) { compute_ = std::max(compute_, done_[chunk]); }

  [[nodiscard]] bool is_on_host(std::size_t chunk) const { return offload_plan_.shard_devices[chunk] == Tier::kHost; }
  [[nodiscard]] double owned_fraction(const ChunkSpec& chunk) const {
    return is_sharded(plan_, chunk) ? 1 / real(plan_.sharding.ranks) : 1;
  }

  void update() {
    for (std::size_t index = 0; index < plan_.chunks.size(); ++index) {
      const ChunkSpec& chunk = plan_.chunks[index];
      if (!chunk.trained || !chunk.is_on(plan_.stages[offload_plan_.stage])) continue;
      compute_ += real(chunk.elements) * owned_fraction(chunk) * kUpdateBytes /
                  (is_on_host(index) ? kHostMemorySpeed : speeds_.memory);
      if (!is_gathered(plan_, offload_plan_.shard_devices[index])) gather(index);
    }
  }

  void gather(std::size_t index) {
    const ChunkSpec& chunk = plan_.chunks[index];
    const double own = real(chunk.weight_bytes()) * owned_fraction(chunk);
    const double copied = is_on_host(index) ? queue(to_device_, compute_, own / speeds_.host) : compute_;
    done_[index] = send(copied, real(chunk.weight_bytes()) - own);
  }

  void on_chunk(const Action& action) {
    const std::size_t index = action.target;
    const ChunkSpec& chunk = plan_.chunks[index];
    const double full_bytes = real(chunk.gradient_bytes());
    const double copy = is_on_host(index) ? full_bytes * owned_fraction(chunk) / speeds_.host : 0;
    if (action.kind == kStartGather) gather(index);
    if (action.kind == kFinishReduce) wait_for(index);
    if (action.kind == kInitGradient) compute_ += full_bytes / speeds_.memory + (action.micro_batch > 0 ? copy : 0);
    if (action.kind == kAllReduceTied) compute_ = send(compute_, full_bytes * owned_fraction(chunk));
    if (action.kind != kStartReduce) return;
    if (plan_.reduces_in_bf16) compute_ += 1.5 * full_bytes / speeds_.memory;
    // An all-reduce is a reduce-scatter and an all-gather.
    const double rounds = (plan_.sharding.optimizer ? 1 : 2) * (plan_.reduces_in_bf16 ? 0.5 : 1);
    done_[index] = queue(to_host_, send(compute_, rounds * full_bytes * (1 - 1 / real(plan_.sharding.ranks))), copy);
  }

  void on_message(const Action& action, const Load& load) {
    const BlockCost& cost = plan_.costs[action.target];
    const double bytes = real((cost.rows_are_frames ? load.frames : load.rows) * cost.output_elements() *
                              element_bytes(plan_.precision));
    if (action.kind == kSendOutput || action.kind == kSendGradient) {
      link_bytes_ += bytes;
    } else {
      compute_ += kCollectiveSeconds + bytes / speeds_.link;
    }
  }

  const Plan& plan_;
  const OffloadPlan& offload_plan_;
  const std::vector<BlockTime>& blocks_;
  const DeviceSpeeds& speeds_;
  std::vector<double> done_;  ///< By chunk: when its last gather or reduction ends.
  double compute_ = 0;
  double link_ = 0;
  double to_device_ = 0;
  double to_host_ = 0;
  double link_bytes_ = 0;
};

Totals totals_of_stage(const Plan& plan, std::size_t stage, const std::vector<BlockTime>& blocks,
                       std::vector<Load> loads) {
  constexpr std::int64_t kMaxSimulated = 6;
  const OffloadPlan offload_plan = make_offload_plan(plan, stage, plan.memory[stage].budget);
  const std::int64_t skipped = std::ssize(loads) - kMaxSimulated;
  if (skipped <= 0) return StepSimulator(plan, offload_plan, blocks).simulate(loads);

  // Extrapolates linearly, counting each skipped micro-batch like the middle one.
  const Load middle = loads[loads.size() / 2];
  loads.erase(loads.begin() + 1, loads.begin() + 1 + skipped);
  const Totals fewer = StepSimulator(plan, offload_plan, blocks).simulate(loads);
  loads.insert(loads.begin() + 1, middle);
  const Totals one_more = StepSimulator(plan, offload_plan, blocks).simulate(loads);
  return {std::lerp(fewer.seconds, one_more.seconds, real(skipped)),
          std::lerp(fewer.link_bytes, one_more.link_bytes, real(skipped))};
}

}  // namespace

StepEstimate estimate_step(const Plan& plan, const Workload& workload) {
  constexpr std::size_t kMaxSteps = 4;
  std::vector<BlockTime> blocks;
  blocks.reserve(plan.costs.size());
  for (std::size_t block = 0; block < plan.costs.size(); ++block) blocks.emplace_back(plan, block);

  // An epoch's last step may be short.
  const auto is_full = [&](std::size_t step) {
    return workload.first_steps[step].size() == workload.first_steps[0].size();
  };
  Totals sum;
  std::size_t steps = 0;
  for (; steps < std::min(kMaxSteps, workload.first_steps.size()) && is_full(steps); ++steps) {
    const std::vector<Load> loads = workload.loads_of_step(steps, plan.packing);
    Totals slowest;
    double all_stages = 0;
    for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
      const Totals own = totals_of_stage(plan, stage, blocks, loads);
      slowest = {std::max(slowest.seconds, own.seconds), std::max(slowest.link_bytes, own.link_bytes)};
      all_stages += own.seconds;
    }
    // The pipeline bubble: the slowest stage idles while one micro-batch passes through all the others.
    sum.seconds += slowest.seconds + (all_stages - slowest.seconds) / real(std::ssize(loads));
    sum.link_bytes += slowest.link_bytes;
  }
  const auto count = static_cast<double>(steps);
  return {std::llround(sum.link_bytes / count), plan.device.backend.is_gpu ? sum.seconds / count : 0};
}

}  // namespace trainyard
