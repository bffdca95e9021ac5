// The four bytes that begin the private data of a reject.
#pragma once

#include <array>
#include <cstddef>

namespace dapl::cm {

using RejectPrefix = std::array<std::byte, 4>;

// As OFA dapl sends it.
inline constexpr RejectPrefix kConsumerReject{std::byte{2}, std::byte{0}, std::byte{2}, std::byte{0}};

// Tells a provider's considered refusal from the empty one of a kernel whose backlog is full.
inline constexpr RejectPrefix kProviderReject{std::byte{2}, std::byte{0}, std::byte{1}, std::byte{0}};

}  // namespace dapl::cm
