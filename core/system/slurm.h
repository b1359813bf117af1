#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The compressed lists in Slurm's variables. Each throws InputError for text of another form.

namespace trainyard::slurm {

/// "login,gpu[08-10,12]" is login, gpu08, gpu09, gpu10 and gpu12. A name may have several brackets.
std::vector<std::string> expand_hosts(std::string_view list);

/// "2(x3),1" is 2, 2, 2 and 1.
std::vector<int> expand_counts(std::string_view list);

/// A port that every task of a step derives alike, and that steps and jobs near it in number do not share.
int port_of_step(std::int64_t job, std::int64_t step);

}  // namespace trainyard::slurm
