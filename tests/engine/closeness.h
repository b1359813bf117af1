#pragma once

#include <QTest>

#include "device/device.h"

namespace trainyard::testing {

/// The largest difference over the expected tensor's largest value. NaN, which passes no bound, if either has one.
inline double relative_difference(const Tensor& actual, const Tensor& expected) {
  return actual.to(at::kDouble).sub(expected.to(at::kDouble)).abs().max().div(expected.abs().max()).item<double>();
}

}  // namespace trainyard::testing

#define VERIFY_CLOSE(actual, expected, bound)                                                      \
  do {                                                                                             \
    const double difference = trainyard::testing::relative_difference(actual, expected);           \
    QVERIFY2(difference <= (bound), qPrintable(QString(#actual " is off by %1").arg(difference))); \
  } while (false)
