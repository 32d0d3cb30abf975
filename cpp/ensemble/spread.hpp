// The distribution of a series' values around its forecasts, from errors out of sample.
#pragma once

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// A quantile function, which is linear between its points.
struct Shape {
  Array shares, values;

  template <class Archive>
  void fields(Archive& field) {
    field("shares", shares);
    field("values", values);
  }

  void check() const {
    const Index steps = shares.size() - 1;
    expect(steps > 0 && values.size() == shares.size() &&
               (shares.tail(steps) > shares.head(steps)).all(),
           "errors are not valid");
  }

  double at(double share) const {
    const Index above =
        std::upper_bound(shares.begin() + 1, shares.end() - 1, share) - shares.begin();
    const double way = (share - shares[above - 1]) / (shares[above] - shares[above - 1]);
    return values[above - 1] + std::clamp(way, 0.0, 1.0) * (values[above] - values[above - 1]);
  }

  // Moves toward the quantiles of a sample that is worth so many independent values. Few values
  // understate the tails, so those move least.
  void learn(std::vector<double>& sample, double worth) {
    std::sort(sample.begin(), sample.end());
    const Array before = values;
    const auto move = [&](Index at, double from) {
      const double beyond = worth * std::min({shares[at], 1 - shares[at], 0.1});
      values[at] = from + beyond / (beyond + 1) * (quantile_of_sorted(sample, shares[at]) - from);
    };
    const Index middle = shares.size() / 2;
    move(middle, before[middle]);
    // Outward from the middle, each point starts as stretched as its side has proved to be.
    for (const Index side : {-1, 1}) {
      for (Index at = middle + side; 0 <= at && at < shares.size(); at += side) {
        const double was = std::abs(before[at - side] - before[middle]),
                     is = std::abs(values[at - side] - values[middle]);
        move(at, values[at - side] + (before[at] - before[at - side]) * (is + 0.2) / (was + 0.2));
      }
    }
    std::sort(values.begin(), values.end());
    round_to_float(values);
  }
};

// What is believed of a series' errors before they are seen.
struct SpreadPrior {
  Shape shape;   // of errors whose mean size is 1
  Array growth;  // their size at each step over that at the first, or none

  template <class Archive>
  void fields(Archive& field) {
    field("shape", shape);
    field("growth", growth);
  }
};

// The mean at each step, made never to fall by pooling neighbours.
inline Array rising_means(const Array& sums, const Array& counts) {
  struct Block {
    double sum, count;
    Index end;
  };
  std::vector<Block> blocks;
  for (Index at = 0; at < sums.size(); ++at) {
    Block block{sums[at], counts[at], at + 1};
    while (!blocks.empty() && blocks.back().sum * block.count >= block.sum * blocks.back().count) {
      block.sum += blocks.back().sum, block.count += blocks.back().count;
      blocks.pop_back();
    }
    blocks.push_back(block);
  }
  Array means(sums.size());
  Index first = 0;
  for (const Block& block : blocks)
    means.segment(first, block.end - first) = block.sum / block.count, first = block.end;
  return means;
}

// An error is its step's usual size, times the forecast to a power, times a draw from the shape.
// Sparse demand is instead 0, or else a size from the shape.
struct Spread {
  // The correlations are those within so many steps.
  static constexpr Index correlated_steps = 24;

  Array sizes;          // by step
  double growth = 0.5;  // past the last step, sizes grow with this power of the step
  double power = 0;
  double least = 1;  // smaller forecasts count as this size
  Shape shape;
  double next_correlation = 0.7,
         mean_correlation = 0.5;  // of neighbouring errors, and of all pairs
  double discord = 0;             // how much of the members' disagreement adds to the errors
  double chance = 0;              // of sparse demand, where the forecast is sizes[0]; else 0

  template <class Archive>
  void fields(Archive& field) {
    field("sizes", sizes);
    field("growth", growth);
    field("power", power);
    field("least", least);
    field("shape", shape);
    field("next_correlation", next_correlation);
    field("mean_correlation", mean_correlation);
    field("discord", discord);
    field("chance", chance);
  }

  void check() const {
    shape.check();
    expect(sizes.size() && (sizes >= 0).all() && 0 <= growth && growth <= 1 && 0 <= power &&
               power <= 1 && least > 0 && 0 <= chance && chance <= 1 &&
               (chance == 0 || sizes[0] > 0),
           "errors are not valid");
  }

  double size_at(Index step, double forecast) const {
    const Index tested = sizes.size();
    const double size =
        step < tested ? sizes[step] : sizes[tested - 1] * std::pow((step + 1.0) / tested, growth);
    return size * level(forecast);
  }

  // Its mean is the forecast. Higher forecasts mostly mean demand more often.
  double sparse_quantile(double share, double forecast) const {
    const double often =
        std::min({chance * std::pow(forecast / sizes[0], 0.7), forecast / least, 1.0});
    return share <= 1 - often
               ? 0
               : std::max(shape.at(1 - (1 - share) / often) * forecast / often, least);
  }

  // `forecasts` and `truth` are (origins, steps), with NaN where the truth is unknown. The tested
  // rows span so many `horizons`.
  static Spread fitted(const Table& forecasts, const Table& truth, const Array& values,
                       double horizons, const SpreadPrior& prior) {
    Spread spread;
    spread.shape = prior.shape;
    if (const double usual = values.abs().mean() / 5; usual > 0) spread.least = usual;
    Index steps = truth.cols();
    while (steps && (truth.col(steps - 1) == truth.col(steps - 1)).count() < 3) --steps;
    if (!steps) {
      const Index count = values.size() - 1;
      spread.sizes =
          Array::Constant(1, count ? 2 * (values.tail(count) - values.head(count)).abs().mean()
                                   : std::abs(values[0]));
      return spread;
    }
    const Table misses = (truth - forecasts).leftCols(steps),
                known = (misses == misses).cast<double>();
    const Table levels = (known > 0).select(forecasts.leftCols(steps).max(spread.least), 1);
    Table errors = (known > 0).select(misses, 0);
    if (values.minCoeff() >= 0)
      spread.power = best_power(errors, levels, known.sum(), horizons * truth.cols());
    errors /= (spread.power * levels.log()).exp();

    // Later origins had more rows to learn from, and are more like what comes.
    const double rows = horizons * truth.cols(), decay = 6.5 / std::sqrt(std::max(rows / 120, 1.0));
    const Array recency = (decay * Array::LinSpaced(truth.rows(), -1, 0)).exp();
    const Array counts = known.colwise().sum().transpose();
    spread.sizes = rising_means((errors.abs().colwise() * recency).colwise().sum().transpose(),
                                (known.colwise() * recency).colwise().sum().transpose());
    const double last = spread.sizes[steps - 1];
    if (!(last > 0)) return spread;
    spread.sizes = spread.sizes.max(1e-3 * last);
    errors.rowwise() /= spread.sizes.transpose();
    spread.measure_correlations(errors, known);
    std::vector<double> sample;
    for (Index at = 0; at < errors.size(); ++at) {
      if (known(at) > 0) sample.push_back(errors(at));
    }
    const double alike = std::max(spread.mean_correlation, 0.0);
    const double worth = std::min<double>(rows / (1 + (steps - 1) * alike), length(sample));
    // The errors of a few horizons mostly show their luck, so the shape needs many more.
    spread.shape.learn(sample, std::pow(worth, 3) / (worth * worth + 3600));

    if (prior.growth.size()) spread.lean_on(prior, counts, horizons);
    const Index count = spread.sizes.size(), half = (count - 1) / 2;
    if (half)
      spread.growth =
          std::log(spread.sizes[count - 1] / spread.sizes[half]) / std::log(count / (half + 1.0));
    spread.growth = std::clamp(spread.growth, 0.2, 1.0);
    // The fewer the errors, the more the weights were fitted to them, and the more there is to
    // learn from how far the members disagree. That then stands for a part of the size.
    // These constants are calibrated on the M1, M3 and Tourism competitions.
    const double unsure = 1 / (1 + std::pow(worth / 30, 2));
    spread.discord = 0.33 * unsure;
    spread.sizes *= 1.04 - 0.23 * unsure + 6.3 / values.size() + 0.43 / (1 + worth);
    round_to_float(spread.sizes);
    return spread;
  }

  // For values that are often 0, and that the forecasts do not follow closely.
  void make_sparse(const Array& values) {
    std::vector<double> demands;
    for (const double value : values) {
      if (value > 0) demands.push_back(value);
    }
    Eigen::Map<Array> demand(demands.data(), length(demands));
    const double mean = demand.mean();
    chance = double(demand.size()) / (values == values).count();
    sizes = Array::Constant(1, chance * mean);
    least = demand.minCoeff();
    demand /= mean;
    const double deviation = std::sqrt(((demand - 1).square().sum() + 0.25) / demand.size());
    shape.values = (1 - deviation * (1 + (1 - shape.shares).log())).max(0);  // exponential
    shape.learn(demands, 3.0 * demand.size());
    const Index steps = shape.shares.size() - 1;
    shape.values /= ((shape.shares.tail(steps) - shape.shares.head(steps)) *
                     (shape.values.tail(steps) + shape.values.head(steps)))
                        .sum() /
                    2;
  }

 private:
  double level(double forecast) const { return std::pow(std::max(forecast, least), power); }

  // The mean under the likelihood of Laplace errors. Few rows leave it low.
  static double best_power(const Table& errors, const Table& levels, double count, double rows) {
    const double log_level = levels.log().sum() / count;
    const Eigen::Array3d sums(errors.abs().sum(), (errors.abs() / levels.sqrt()).sum(),
                              (errors.abs() / levels).sum());
    const Eigen::Array3d powers(0, 0.5, 1),
        merits = -5.3 * powers - 0.1 * rows * ((sums + 1e-300).log() + powers * log_level);
    const Eigen::Array3d weights = (merits - merits.maxCoeff()).exp();
    return std::min((weights * powers).sum() / weights.sum(), 1.0);
  }

  void measure_correlations(const Table& errors, const Table& known) {
    const Index steps = std::min(errors.cols(), correlated_steps);
    const Table scores = errors.leftCols(steps).max(-4).min(4);
    const Array counts = known.leftCols(steps).rowwise().sum();
    const double variance = scores.square().sum() / counts.sum();
    const double pairs = (counts * (counts - 1)).sum();
    const double neighbours = (known.leftCols(steps - 1) * known.middleCols(1, steps - 1)).sum();
    if (!(neighbours > 0 && variance > 0)) return;
    next_correlation =
        (scores.leftCols(steps - 1) * scores.rightCols(steps - 1)).sum() / neighbours / variance;
    mean_correlation =
        (scores.rowwise().sum().square().sum() - scores.square().sum()) / pairs / variance;
  }

  // The far steps of a short series have few errors, so their growth is taken from the panel's.
  void lean_on(const SpreadPrior& prior, const Array& counts, double horizons) {
    const Index own = sizes.size(), both = std::min(own, prior.growth.size());
    const Array weights = (counts.head(both) + 1) / Array::LinSpaced(both, 1, both);
    const double first =
        (weights * sizes.head(both) / prior.growth.head(both)).sum() / weights.sum();
    Array result = first * prior.growth;
    if (own > both) result.conservativeResize(own), result.tail(own - both) = result[both - 1];
    for (Index step = 0; step < result.size(); ++step) {
      const Index nearest = std::min(step, own - 1);
      const double evidence = counts[nearest] / counts.maxCoeff() * horizons * own / (step + 1);
      const double scaled =
          sizes[nearest] * (step < own ? 1 : prior.growth[step] / prior.growth[nearest]);
      result[step] += evidence / (evidence + 1) * (scaled - result[step]);
      if (step) result[step] = std::max(result[step], result[step - 1]);
    }
    sizes = result;
  }
};

}  // namespace echocast::ensemble
