#pragma once

#include <QStringList>

// Runs the command-line program, to compare the window with it.

namespace trainyard::testing {

/// Returns the standard output of `trainyard`. Fails the test unless the command succeeds.
QString outputOf(const QStringList& arguments);

}  // namespace trainyard::testing
