#pragma once

#include "kernels/random.hpp"
#include "simd/packet.hpp"

namespace echocast {

// A ring lattice: each unit's k neighbours are those up to k / 2 places away and, for odd k, the
// opposite one. Needs k < n and n k even.
struct RegularGraph {
  Index n, k;
  bool directed, self_loops, random_weights;

  Index per_row() const { return self_loops ? k + 1 : k; }

  // Fills per_row() entries for each row: k / 2 ahead, k / 2 behind, the opposite, the unit itself.
  void fill(Random& random, std::int32_t* columns, double* values) const {
    const Index half = k / 2;
    for (Index row = 0; row < n; ++row) {
      for (Index place = 0; place < per_row(); ++place) {
        const bool loop = place == k, opposite = place == 2 * half;
        const Index ahead = place < half ? place + 1 : n - (place - half + 1);
        const Index column = loop ? row : (row + (opposite ? n / 2 : ahead)) % n;
        double weight = (loop ? row : row + column) % 2 ? -1 : 1;
        if (random_weights && !directed && column < row) {
          const Index mirror = opposite ? place : (place + half) % (2 * half);
          weight = values[column * per_row() + mirror];
        } else if (random_weights) {
          weight = random.sign();
        }
        columns[row * per_row() + place] = static_cast<std::int32_t>(column);
        values[row * per_row() + place] = weight;
      }
    }
  }
};

}  // namespace echocast
