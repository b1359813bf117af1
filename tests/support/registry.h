#pragma once

#include <QObject>
#include <functional>
#include <memory>

namespace trainyard::testing {

bool register_test(std::function<std::unique_ptr<QObject>()> make);

/// Runs every registered class, or with `ClassName [functions...]` just that one. Returns the exit status.
int run_tests(int argc, char** argv);

}  // namespace trainyard::testing

/// Adds a Qt Test class to its program. A program without its own main() gets one that calls run_tests().
#define TRAINYARD_TEST(Class) \
  static const bool k##Class##Registered = trainyard::testing::register_test([] { return std::make_unique<Class>(); });
