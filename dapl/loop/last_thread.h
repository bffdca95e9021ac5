// A process ends when its last thread does. Event threads must not keep it alive after that, deaf to every
// signal, only because an adapter was left open.
#pragma once

namespace dapl {

inline constexpr const char* kEventThreadName = "dapl-events";

// For a thread that opens an adapter. While any such thread lives, nothing needs watching. Once none does,
// the event thread looks every second, and exits as the program's last thread would have.
void note_program_thread() noexcept;

}  // namespace dapl
