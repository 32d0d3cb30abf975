// One extension module. The build compiles it once for each instruction set.
#include <pybind11/pybind11.h>

#include <Eigen/Core>

namespace echocast {
void bind_builders(pybind11::module_&);
void bind_calibration(pybind11::module_&);
void bind_cpu(pybind11::module_&);
void bind_ensemble(pybind11::module_&);
void bind_network(pybind11::module_&);
void bind_regression(pybind11::module_&);
void bind_smoother(pybind11::module_&);
void bind_tangent(pybind11::module_&);
}  // namespace echocast

PYBIND11_MODULE(ECHOCAST_MODULE, module) {
  // Eigen cuts its products, and so orders their sums, by the caches that it detects. With fixed
  // sizes, machines with one instruction set add alike. These were also the fastest on Zen 3.
  Eigen::setCpuCacheSizes(64 << 10, 1 << 20, 32 << 20);
  module.attr("eigen_version") = EIGEN_VERSION_STRING;
  module.attr("compiler") = ECHOCAST_COMPILER;
  echocast::bind_builders(module);
  echocast::bind_cpu(module);
  echocast::bind_network(module);
  echocast::bind_smoother(module);
  echocast::bind_tangent(module);
  echocast::bind_calibration(module);
  echocast::bind_regression(module);
  echocast::bind_ensemble(module);
}
