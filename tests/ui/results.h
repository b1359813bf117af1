#pragma once

#include <QStringList>

// For the tests of the pages that show what a run has made.

namespace trainyard::testing {

/// What `trainyard` prints, as it would in a terminal. Fails the test unless the command succeeds.
QString outputOf(const QStringList& arguments);

}  // namespace trainyard::testing
