#pragma once

#include <array>
#include <cstddef>

namespace support {

// Around the sizes at which transports change method: inline, a packet, a ring, a copy between processes.
constexpr std::array<size_t, 20> kTransferSizes{1,     2,     7,     8,      9,      63,     64,
                                                65,    200,   201,   1023,   4095,   4096,   4097,
                                                16384, 32769, 65536, 131071, 262152, 1 << 20};
constexpr size_t kLargestTransfer = kTransferSizes.back();

}  // namespace support
