#pragma once

namespace trainyard {

/// `auto` in a number that prepare_job() chooses from the data and the model. A job's recipe has the number wherever
/// the setting applies.
constexpr int kAutomatic = -1;

}  // namespace trainyard
