#pragma once

#include "kernels/random.hpp"
#include "simd/packet.hpp"

namespace echocast {

// W[i, columns[i]] = values[i] = +-1, for a uniform permutation (Fisher-Yates). Both have n
// entries.
inline void signed_permutation(Index n, Random& random, std::int32_t* columns, double* values) {
  for (Index row = 0; row < n; ++row) {
    columns[row] = static_cast<std::int32_t>(row);
    std::swap(columns[row], columns[random.below(row + 1)]);
    values[row] = random.sign();
  }
}

}  // namespace echocast
