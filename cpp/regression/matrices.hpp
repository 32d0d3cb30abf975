// The arrays of a least-squares fit: row-major, float64, features first and targets last.
//
// The fit runs on Eigen, not on SciPy's BLAS: it is as fast, releases the GIL, and splits its work
// by size alone, so that the weights do not depend on the number of threads.
#pragma once

#include "simd/packet.hpp"

namespace echocast {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixRef = Eigen::Ref<RowMatrix>;

// Columns that one thread takes at a time.
inline constexpr Index band_width = 256;

}  // namespace echocast
