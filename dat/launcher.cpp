#include "dat/launcher.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace dat {
namespace {

// The number of ranks in the job, and on this host.
constexpr std::pair<const char*, const char*> kRankCounts[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_SIZE", "MPI_LOCALNRANKS"},     // Hydra, which starts Intel MPI and MPICH
    {"MPI_NRANKS", "MPI_LOCALNRANKS"}};  // HP-MPI and Platform MPI

// Each holds a name, a list of them, or DEVICE:NAME.
constexpr const char* kAdapterChoices[] = {
    "I_MPI_DAPL_PROVIDER", "I_MPI_DAPL_PROVIDER_LIST", "I_MPI_DAPL_UD_PROVIDER",       "I_MPI_DEVICE",
    "MPI_HASIC_UDAPL",     "MV2_DAPL_PROVIDER",        "OMPI_MCA_btl_udapl_if_include"};

// 0 if it is unset.
long count_in(const char* variable) {
  const char* text = getenv(variable);
  return text ? strtol(text, nullptr, 10) : 0;
}

bool lists(std::string_view list, std::string_view entry) {
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find_first_of(",: "));
    if (item == entry) return true;
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return false;
}

}  // namespace

bool job_spans_hosts() {
  for (const auto& [in_job, on_host] : kRankCounts)
    if (count_in(in_job) > 0 && count_in(on_host) > 0) return count_in(on_host) < count_in(in_job);
  // Slurm comes last, since its step may only have started the daemons of another launcher.
  return count_in("SLURM_STEP_NUM_NODES") > 1;
}

bool job_uses_every_entry() { return count_in("OMPI_COMM_WORLD_SIZE") > 0; }

bool job_names(std::string_view entry) {
  // Left to itself, MVAPICH2 tries this one name.
  if (entry == "ofa-v2-ib0" && getenv("MV2_COMM_WORLD_SIZE") && !getenv("MV2_DAPL_PROVIDER")) return true;
  return std::ranges::any_of(kAdapterChoices, [&](const char* variable) {
    const char* list = getenv(variable);
    return list && lists(list, entry);
  });
}

}  // namespace dat
