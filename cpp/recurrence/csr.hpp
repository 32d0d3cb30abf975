// A square sparse matrix in compressed rows, as the recurrences receive it.
#pragma once

#include "simd/packet.hpp"

namespace echocast {

struct Csr {
  std::vector<std::int64_t> row_starts{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;

  Index size() const { return static_cast<Index>(row_starts.size()) - 1; }
  Index length(Index row) const { return row_starts[row + 1] - row_starts[row]; }
};

}  // namespace echocast
