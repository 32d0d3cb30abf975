// What a run is for. A job says whether the loop predicts, and what follows each step. By then a
// prediction is the window's newest row. All workers call finish_step; the leader keeps results.
// Any array of results may be absent.
#pragma once

#include <limits>
#include <variant>

#include "kernels/loop.hpp"

namespace echocast {

// The features of the state and of the inputs, with a row for each step and patch.
template <class Scalar>
struct KeptFeatures {
  View<Scalar, 3> states, inputs;

  template <class Layout, class Worker>
  EIGEN_ALWAYS_INLINE void keep(Index step, Loop<Layout>& loop, Window<Layout>& window,
                                const Worker& worker) const {
    if (inputs && worker.leads()) loop.keep_input_features(step, window, inputs);
    if (states) loop.keep_state_features(step, worker.share(states.shape[2]), states);
  }
};

// Takes in the series, and keeps the features that are asked for.
template <class Scalar>
struct Drive {
  static constexpr bool predicts = false;
  KeptFeatures<Scalar> features;

  template <class Layout, class Worker>
  EIGEN_ALWAYS_INLINE void finish_step(Index step, Loop<Layout>& loop, Window<Layout>& window,
                                       const Worker& worker) const {
    features.keep(step, loop, window, worker);
    window.observe(step);
  }
};

// Predicts each row of the series, then takes it in. No prediction is fed back, so only one that
// is not finite has diverged.
template <class Scalar>
struct OpenLoop {
  static constexpr bool predicts = true;
  View<Scalar, 3> predictions;

  template <class Layout, class Worker>
  EIGEN_ALWAYS_INLINE void finish_step(Index step, Loop<Layout>& loop, Window<Layout>& window,
                                       const Worker& worker) const {
    if (worker.leads()) keep(step, loop, window);
    window.observe(step);
  }

  template <class Layout>
  EIGEN_ALWAYS_INLINE void keep(Index step, Loop<Layout>& loop, Window<Layout>& window) const {
    loop.watch(step, window, std::numeric_limits<Scalar>::max());
    window.keep_prediction(predictions);
  }
};

// The open loop in which a prediction stands in for each NaN of the series. Only those are watched.
template <class Scalar>
struct Track {
  static constexpr bool predicts = true;
  View<Scalar, 3> predictions;
  KeptFeatures<Scalar> features;

  template <class Layout, class Worker>
  EIGEN_ALWAYS_INLINE void finish_step(Index step, Loop<Layout>& loop, Window<Layout>& window,
                                       const Worker& worker) const {
    features.keep(step, loop, window, worker);
    if (worker.leads()) {
      loop.watch(step, window, loop.limit(), [&window, step](Index member, Index column) {
        return window.is_missing(member, step, column);
      });
      window.keep_prediction(predictions);
    }
    window.observe(step);
  }
};

// Feeds each prediction back, and keeps that of step t if `every` divides since_kept + t + 1.
template <class Scalar>
struct ClosedLoop {
  static constexpr bool predicts = true;
  View<Scalar, 3> predictions;
  Index every = 1, since_kept = 0;
  Noise noise{};

  template <class Layout, class Worker>
  EIGEN_ALWAYS_INLINE void finish_step(Index step, Loop<Layout>& loop, Window<Layout>& window,
                                       const Worker& worker) const {
    if (noise.sizes) window.add_noise(step, noise);
    if (!worker.leads()) return;
    loop.watch(step, window, loop.limit());
    if (since_kept + step + 1 == every * (window.rows_kept() + 1)) {
      window.keep_prediction(predictions);
    }
  }
};

// A closed loop that keeps and watches nothing, for callers that work between its steps.
struct Coast {
  static constexpr bool predicts = true;

  template <class Layout, class Worker>
  void finish_step(Index, Loop<Layout>&, Window<Layout>&, const Worker&) const {}
};

template <class Scalar>
using Job = std::variant<Drive<Scalar>, OpenLoop<Scalar>, Track<Scalar>, ClosedLoop<Scalar>>;

}  // namespace echocast
