// What an MPI launcher or a batch system tells a process of its place in the job.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace dapl {

inline constexpr int32_t kNoRank = -1;

struct JobPlace {
  int32_t rank = kNoRank;
  int32_t ranks = 0;  // in the job; 0 if unknown
};

// `lookup` is getenv, or the same for the environment of another process.
template <class Lookup>
JobPlace job_place(Lookup lookup) {
  // Slurm comes last, since its task may only be the daemon of another launcher.
  constexpr std::pair<const char*, const char*> kVariables[] = {
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
      {"MPI_RANKID", "MPI_NRANKS"},  // HP-MPI and Platform MPI
      {"PMI_RANK", "PMI_SIZE"},      // Hydra, which starts Intel MPI and MPICH
      {"PMI_ID", "PMI_SIZE"},
      {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
  const auto number_in = [&](const char* variable) {
    const char* const value = lookup(variable);
    const std::string_view text = value != nullptr ? value : "";
    int32_t number = -1;
    const char* const end = text.data() + text.size();
    return std::from_chars(text.data(), end, number).ptr == end ? number : -1;
  };
  for (const auto& [rank_variable, size_variable] : kVariables) {
    const int32_t rank = number_in(rank_variable);
    if (rank < 0) continue;
    const int32_t ranks = number_in(size_variable);
    return {rank, ranks > rank ? ranks : 0};
  }
  return {};
}

inline JobPlace job_place() {
  return job_place([](const char* variable) { return std::getenv(variable); });
}

}  // namespace dapl
