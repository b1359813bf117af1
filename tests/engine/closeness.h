#pragma once

#include <QTest>

#include "device/device.h"

namespace trainyard::testing {

/// The max absolute difference, relative to the expected tensor's absmax. It is NaN, and fails any bound, if either
/// tensor has a NaN.
inline double relative_difference(const Tensor& actual, const Tensor& expected) {
  return actual.to(at::kDouble).sub(expected.to(at::kDouble)).abs().max().div(expected.abs().max()).item<double>();
}

}  // namespace trainyard::testing

#define VERIFY_CLOSE(actual, expected, bound)                                                      \
  do {                                                                                             \
    const double difference = trainyard::testing::relative_difference(actual, expected);           \
    QVERIFY2(difference <= (bound), qPrintable(QString(#actual " is off by %1").arg(difference))); \
  } while (false)
