// DAPL_STATUS_AT_CLOSE: the summary of `datinfo --pid`, in the log. Both are for a consumer's control call.
#pragma once

namespace dapl {

class Adapter;

void summarise_now(Adapter& adapter) noexcept;
// If the adapter is still open then.
void summarise_at_exit(const Adapter& adapter);

}  // namespace dapl
