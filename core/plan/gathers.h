#pragma once

#include "plan/actions.h"

namespace trainyard {

/// Adds the gathers and releases that `work` needs. A chunk is fetched one block action ahead of its use. It stays for
/// its next use while the residence's cache has room; where it has none, the chunk whose next use is farthest goes.
Actions with_gathers(Actions work, const Plan& plan, const Residence& residence);

}  // namespace trainyard
