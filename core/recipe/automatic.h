#pragma once

namespace trainyard {

/// The value of a numeric setting that is `auto`. prepare_job() replaces it wherever the setting applies: by the row's
/// `default_rule` (settings.h), or from the data and the model (job/defaults.cpp).
constexpr int kAutomatic = -1;

}  // namespace trainyard
