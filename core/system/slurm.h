#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Parses the compressed lists in Slurm's environment variables. Malformed lists throw InputError.

namespace trainyard::slurm {

/// "login,gpu[08-10,12]" is login, gpu08, gpu09, gpu10 and gpu12. A name may have several brackets.
std::vector<std::string> expand_hosts(std::string_view list);

/// "2(x3),1" is 2, 2, 2 and 1.
std::vector<int> expand_counts(std::string_view list);

/// Returns a port that is the same for every task of a step, and differs between nearby steps and jobs.
int port_of_step(std::int64_t job, std::int64_t step);

}  // namespace trainyard::slurm
