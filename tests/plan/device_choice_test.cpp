#include <QTest>

#include "plan/device_choice.h"
#include "plans.h"
#include "recipe/recipe.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::gpu_of;
using testing::kGigabyte;
using testing::machine_of;

namespace {

using Numbers = std::vector<std::int64_t>;

Recipe resolved(const Hardware& hardware, ParallelSettings parallel = {}) {
  Recipe recipe{.parallel = std::move(parallel)};
  resolve_for_hardware(recipe, hardware);
  return recipe;
}

QString error_for(const Hardware& hardware, const ParallelSettings& parallel = {}) {
  return testing::input_error_of([&] { resolved(hardware, parallel); });
}

Gpu slowed(Gpu gpu, double factor) {
  gpu.speeds.matmul_16_bit *= factor;
  return gpu;
}

}  // namespace

class DeviceChoiceTest : public QObject {
  Q_OBJECT

 private slots:
  void autoFollowsTheGpus() {
    const auto choice = [](const Recipe& recipe) {
      return std::tuple(recipe.parallel.device, *recipe.parallel.ranks, recipe.train.precision);
    };
    const Hardware mixed{.gpus = {gpu_of(24), gpu_of(24, 75), gpu_of(24)}};
    QCOMPARE(choice(resolved(machine_of(0, 0))), std::tuple(DeviceType::kCpu, 1, Precision::kFp32));
    QCOMPARE(choice(resolved(machine_of(4, 24))), std::tuple(DeviceType::kCuda, 4, Precision::kBf16));
    QCOMPARE(choice(resolved(mixed, {.devices = {2, 1}})), std::tuple(DeviceType::kCuda, 2, Precision::kFp16));
    QCOMPARE(choice(resolved(mixed, {.devices = {2, 1}, .ranks = 1})),
             std::tuple(DeviceType::kCuda, 1, Precision::kBf16));
  }

  void unusableDevicesAreRejectedByName() {
    VERIFY_CONTAINS(error_for(machine_of(0, 0), {.device = DeviceType::kCuda}), "No driver");
    VERIFY_CONTAINS(error_for(machine_of(2, 24), {.ranks = 3}), "[parallel.ranks]");
    VERIFY_CONTAINS(error_for(machine_of(2, 24), {.devices = {2}}), "no GPU 2");
    VERIFY_CONTAINS(error_for(machine_of(2, 24), {.devices = {1, 1}}), "twice");
    VERIFY_CONTAINS(error_for({.gpus = {gpu_of(32, 70)}}), "GPU 0 (Test) has compute capability 7.0");
    VERIFY_CONTAINS(error_for({.gpus = {gpu_of(24), gpu_of(32, 70)}}, {.devices = {0, 1}}), "GPU 1 (Test)");
    VERIFY_CONTAINS(error_for({.gpus = {gpu_of(24)}, .driver_cuda = 12040}), "driver is for CUDA 12.4");
    QCOMPARE(error_for({.gpus = {gpu_of(32, 70)}, .driver_cuda = 12040}, {.device = DeviceType::kCpu}), "");
  }

  void slowOrSmallGpusAreLeftOut() {
    const Gpu good = gpu_of(24);
    QCOMPARE(resolved(machine_of(3, 24)).parallel.devices, Numbers());
    QCOMPARE(resolved({.gpus = {gpu_of(8, 61), good, good}}).parallel.devices, (Numbers{1, 2}));
    QCOMPARE(resolved({.gpus = {good, gpu_of(8), good}}).parallel.devices, (Numbers{0, 2}));
    // Three GPUs at 60% speed are slower than two at full speed, but three at 70% are faster.
    QCOMPARE(resolved({.gpus = {slowed(good, 0.6), good, good}}).parallel.devices, (Numbers{1, 2}));
    QCOMPARE(resolved({.gpus = {slowed(good, 0.7), good, good}}).parallel.ranks, 3);
    QCOMPARE(resolved({.gpus = {slowed(good, 0.3), good, good}}, {.ranks = 3}).parallel.devices, Numbers());
    QCOMPARE(resolved({.gpus = {slowed(good, 0.7), good}}, {.ranks = 1}).parallel.devices, Numbers{1});
  }

  void busyGpusAreSkippedWhenThereAreSpareOnes() {
    Hardware hardware = machine_of(3, 24);
    hardware.gpus[0].busy_bytes = kGigabyte;
    QCOMPARE(resolved(hardware, {.ranks = 2}).parallel.devices, Numbers());
    hardware.gpus[0].busy_bytes = 10 * kGigabyte;
    QCOMPARE(resolved(hardware, {.ranks = 2}).parallel.devices, (Numbers{1, 2, 0}));
    QCOMPARE(resolved(hardware).parallel.devices, Numbers());
  }

  void nvlinkCountsOnlyWhereItJoinsAllTheRanks() {
    Hardware bridged = machine_of(4, 80);
    for (std::int64_t number = 0; number < 4; ++number) {
      bridged.gpus[number].speeds.nvlink = 200e9;
      bridged.gpus[number].nvlink_peers = {number ^ 1};
    }
    const auto link = [&](const Numbers& devices) {
      return rank_device_for(resolved(bridged, {.devices = devices}), bridged).speeds.link;
    };
    QCOMPARE(link({2, 3}), 200e9);
    QCOMPARE(link({1, 2}), 11e9);
    QCOMPARE(link({0, 1, 2, 3}), 11e9);
  }

  void ranksGetTheMinimumFreeMemoryOfTheirGpus() {
    Hardware hardware = machine_of(3, 24);
    hardware.gpus[2].busy_bytes = 10 * kGigabyte;
    const auto device = [&](const Hardware& machine, int ranks) {
      return rank_device_for(resolved(machine, {.ranks = ranks}), machine);
    };
    QCOMPARE(device(hardware, 3).bytes + device(hardware, 3).reserved_bytes, 14 * kGigabyte);
    QCOMPARE(device(hardware, 2).bytes + device(hardware, 2).reserved_bytes, 24 * kGigabyte);
    QCOMPARE(device(hardware.when_idle(), 3).bytes, device(hardware, 2).bytes);
    QCOMPARE(device(hardware, 1).bytes - device(hardware, 2).bytes, Backend::cuda(89).communicator_bytes);
    hardware.gpus[0].busy_bytes = 24 * kGigabyte;
    QCOMPARE(device(hardware, 3).bytes, 0);
  }
};

TRAINYARD_TEST(DeviceChoiceTest)
#include "device_choice_test.moc"
