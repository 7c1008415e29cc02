// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011).
#pragma once

#include "../common/pack.cuh"

namespace nfc {

// Four random words, a pure function of the key `seed` and the 128-bit counter (`low`, `high`).
__device__ inline Pack<uint32_t> philox(uint64_t seed, uint64_t low, uint64_t high) {
  uint32_t key[2] = {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
  Pack<uint32_t> words{static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
                       static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)};
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words.at[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words.at[2];
    words.at[0] = static_cast<uint32_t>(second >> 32) ^ words.at[1] ^ key[0];
    words.at[1] = static_cast<uint32_t>(second);
    words.at[2] = static_cast<uint32_t>(first >> 32) ^ words.at[3] ^ key[1];
    words.at[3] = static_cast<uint32_t>(first);
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  return words;
}

// A uniform float in (0, 1], exact in 24 bits.
__device__ inline float uniform(uint32_t word) { return ((word >> 8) + 1) * 0x1p-24f; }

} // namespace nfc
