// An echo state network as a predictor of a series' standardised steps.
#pragma once

#include <optional>
#include <unordered_map>

#include "ensemble/covariates.hpp"
#include "kernels/network.hpp"
#include "kernels/step.hpp"

namespace echocast::ensemble {

// What many series share. A readout fitted across them comes once for each fold, from the rows
// before it, and last from all rows.
struct Weights {
  Network<double> network;
  std::vector<RowMatrix> readouts;
};

struct Library {
  std::unordered_map<Index, std::shared_ptr<const Weights>> by_id;

  const Weights& at(Index id) const {
    const auto found = by_id.find(id);
    expect(found != by_id.end(), "a network has no weights");
    return *found->second;
  }
};

// The inputs are the steps at each lag, the running averages, and then the parts of `Inputs`.
// The features are [units; inputs; 1].
struct Wiring {
  Index weights;  // their id
  Indices lags;
  Array rates;  // each gives a running average of the steps, and one of the root of their size
  bool covariates, calendar, past;

  template <class Archive>
  void fields(Archive& field) {
    field("weights", weights);
    field("lags", lags);
    field("rates", rates);
    field("covariates", covariates);
    field("calendar", calendar);
    field("past", past);
  }

  Index averages() const { return 2 * rates.size(); }

  void check(const Library& library, const Covariates& known, const Indices& seasons) const {
    const Index inputs = length(lags) + averages() + covariates * known.size_ahead() +
                         calendar * calendar_size(seasons) + past * known.size_past();
    expect(!lags.empty() && *std::min_element(lags.begin(), lags.end()) > 0 &&
               (rates >= 0 && rates <= 1).all() && library.at(weights).network.inputs() == inputs,
           "a network's inputs do not match");
  }
};

// Steps one network from as many places as the layout has lanes.
template <class Layout>
class Runner {
 public:
  static constexpr int lanes = Layout::members;
  using Lane = Eigen::Array<double, lanes, 1>;
  using Cells = Eigen::Matrix<double, lanes, Eigen::Dynamic>;

  Runner(const Wiring& wiring, const Library& library)
      : wiring_(wiring),
        network_(library.at(wiring.weights).network),
        slot_of_(network_.recurrence->order().slot_of.data()),
        first_average_(network_.units + length(wiring.lags)),
        half_(margin + round_up(network_.slots * lanes, margin)),
        memory_(2 * half_ + margin + network_.recurrence->scratch_size() * lanes),
        now_(memory_.data() + margin),
        next_(now_ + half_) {
    features.setZero(lanes, network_.units + network_.inputs() + 1);
    features.rightCols(1).setOnes();
  }

  // The state is the units and the averages, as they stand among these features.
  void resume(Index lane, const double* earlier, Index rows_seen) {
    for (Index unit = 0; unit < network_.units; ++unit)
      now_[slot_of_[unit] * lanes + lane] = earlier[unit];
    for (Index at = first_average_; at < first_average_ + wiring_.averages(); ++at)
      features(lane, at) = earlier[at];
    seen_[lane] = static_cast<double>(rows_seen);
  }

  // Covariates that are not known ahead stand at their mean unless `knows_past`.
  void read(Index lane, const Inputs& inputs, Index position, bool knows_past) {
    Index at = first_average_ + wiring_.averages();
    const auto copy = [&](const RowMatrix& part, double gain) {
      for (Index column = 0; column < part.cols(); ++column)
        features(lane, at++) = gain * part(position, column);
    };
    if (wiring_.covariates) copy(inputs.covariates, 1);
    if (wiring_.calendar) copy(inputs.calendar, 1);
    if (wiring_.past) copy(inputs.past, knows_past);
  }

  // Makes the features of the row at `row`, which follows the earlier rows as cells[row][lane].
  void step(const double* row) {
    using Earlier = Eigen::Map<const Lane>;
    Index at = network_.units;
    for (const Index lag : wiring_.lags) features.col(at++) = Earlier(row - lag * lanes).matrix();
    seen_ += 1;
    for (const double rate : wiring_.rates) {
      const Lane share = seen_.inverse().max(rate), latest = Earlier(row - lanes);
      features.col(at).array() += share * (latest - features.col(at).array());
      features.col(at + 1).array() += share * (latest.abs().sqrt() - features.col(at + 1).array());
      at += 2;
    }
    double* scratch = memory_.data() + 2 * half_ + margin;
    network_.recurrence->template project<Layout>(now_, scratch);
    TanhUnits units;
    leaky_step<Layout>(network_, {0, network_.slots}, &features(0, network_.units), now_, scratch,
                       next_, units);
    std::swap(now_, next_);
    for (Index unit = 0; unit < network_.units; ++unit)
      Layout::copy(now_ + slot_of_[unit] * lanes, &features(0, unit));
  }

  // Each row of the readout predicts one more step ahead.
  Lane predict(const RowMatrix& readout, Index ahead) const {
    if constexpr (lanes == 1) {
      return Lane(features.dot(readout.row(ahead)));
    } else {
      Lane sum = Lane::Zero();
      for (Index at = 0; at < features.cols(); ++at)
        sum += readout(ahead, at) * features.col(at).array();
      return sum;
    }
  }

  Cells features;

 private:
  static constexpr Index margin = round_up(tile_slots<double> * lanes, 16);

  const Wiring& wiring_;
  const Network<double>& network_;
  const std::int32_t* const slot_of_;
  const Index first_average_, half_;
  Buffer<double> memory_;
  double *now_, *next_;
  Lane seen_ = Lane::Zero();
};

using SingleRunner = Runner<UnitLanes<double>>;

// Where a forecast starts.
struct Start {
  const double* features;  // of the last row
  const double* steps;     // just past that row's
  Index rows_seen, position;
};

// Fills a row of `steps` for each start. A readout with several rows predicts that many steps at
// once, and only then reads them. A run is NaN from where it leaves [low, high].
template <class Layout>
void closed_loop(const Wiring& wiring, const Library& library, const RowMatrix& readout,
                 const Inputs& inputs, const std::vector<Start>& starts, double low, double high,
                 Table& steps) {
  constexpr int lanes = Layout::members;
  using Lane = typename Runner<Layout>::Lane;
  const Index window = largest(wiring.lags), horizon = steps.cols(), block = readout.rows();
  const bool reads = wiring.calendar || inputs.covariates.cols() || inputs.past.cols();
  Runner<Layout> runner(wiring, library);
  Buffer<double> cells((window + horizon) * lanes);
  double* const origin = cells.data() + window * lanes;
  for (Index first = 0; first < length(starts); first += lanes) {
    const Index count = std::min<Index>(lanes, length(starts) - first);
    for (Index lane = 0; lane < count; ++lane) {
      const Start& start = starts[first + lane];
      runner.resume(lane, start.features, start.rows_seen);
      for (Index back = 1; back <= window; ++back) origin[lane - back * lanes] = start.steps[-back];
    }
    Lane astray = Lane::Zero();
    for (Index ahead = 0; ahead < horizon; ++ahead) {
      const Index within = ahead % block;
      if (ahead - within + block < horizon || !within) {
        for (Index lane = 0; reads && lane < count; ++lane) {
          runner.read(lane, inputs, starts[first + lane].position + ahead, ahead == 0);
        }
        runner.step(origin + ahead * lanes);
      }
      for (Index later = ahead; !within && later < std::min(ahead + block, horizon); ++later) {
        const Lane predicted = runner.predict(readout, later - ahead);
        astray = (predicted >= low && predicted <= high).select(astray, missing);
        Eigen::Map<Lane>(origin + later * lanes) = predicted.max(low).min(high);
        steps.col(later).segment(first, count) = (predicted + astray).head(count);
      }
    }
  }
}

// One series' network at its last row.
struct NetworkPredictor {
  // In standard deviations. It reads no larger step.
  static constexpr double furthest = 1e3;

  Wiring wiring;
  double shift, scale;  // of the steps
  double low, high;     // of a sane standardised step
  RowMatrix readout;    // none where the weights have one
  Array state;          // the units, then the averages
  Array window;         // the latest standardised steps
  Index rows_seen;

  template <class Archive>
  void fields(Archive& field) {
    field("wiring", wiring);
    field("shift", shift);
    field("scale", scale);
    field("low", low);
    field("high", high);
    field("readout", readout);
    field("state", state);
    field("window", window);
    field("rows_seen", rows_seen);
  }

  void check(const Library& library) const {
    const Weights& weights = library.at(wiring.weights);
    expect(readout.size() || !weights.readouts.empty(), "a network has no readout");
    const Index units = weights.network.units;
    expect(readout_in(library).cols() == units + weights.network.inputs() + 1 &&
               state.size() == units + wiring.averages() && window.size() == largest(wiring.lags),
           "a network's arrays do not match");
    expect(scale > 0 && low < high && rows_seen >= 0, "a network's range is not valid");
  }

  const RowMatrix& readout_in(const Library& library) const {
    return readout.size() ? readout : library.at(wiring.weights).readouts.back();
  }

  // The first features, as far as a runner needs them to resume.
  Array features() const {
    const Index averages = wiring.averages(), units = state.size() - averages;
    Array result = Array::Zero(state.size() + length(wiring.lags));
    result.head(units) = state.head(units);
    result.tail(averages) = state.tail(averages);
    return result;
  }

  void keep_state(const double* features) {
    const Index units = state.size() - wiring.averages();
    std::copy_n(features, units, state.data());
    std::copy_n(features + units + length(wiring.lags), wiring.averages(), state.data() + units);
  }

  // Writes one row of steps.
  void forecast(const Library& library, const Inputs& inputs, Table& steps) const {
    const Array last = features();
    const Start start{last.data(), window.data() + window.size(), rows_seen, 0};
    closed_loop<UnitLanes<double>>(wiring, library, readout_in(library), inputs, {start}, low, high,
                                   steps);
    steps = steps * scale + shift;
  }

  // For each of `count` rows, step_at(row, predicted) gives the step that came.
  template <class StepAt>
  void observe(const Library& library, const Inputs& inputs, Index count, const StepAt& step_at) {
    const RowMatrix& weights = readout_in(library);
    SingleRunner runner(wiring, library);
    runner.resume(0, features().data(), rows_seen);
    Array steps(window.size() + count);
    steps.head(window.size()) = window;
    for (Index row = 0; row < count; ++row) {
      runner.read(0, inputs, row, true);
      runner.step(&steps[window.size() + row]);
      const double predicted = runner.predict(weights, 0)[0];
      const double sane = low <= predicted && predicted <= high ? predicted : (low + high) / 2;
      const double step = step_at(row, predicted * scale + shift, sane * scale + shift);
      steps[window.size() + row] = std::clamp((step - shift) / scale, -furthest, furthest);
    }
    keep_state(runner.features.data());
    window = steps.tail(window.size());
    rows_seen += count;
  }
};

}  // namespace echocast::ensemble
