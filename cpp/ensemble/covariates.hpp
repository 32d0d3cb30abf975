// What the members read beside the series: covariates, now and at some lags, and the calendar.
#pragma once

#include <complex>

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// Of a stretch of positions.
struct Inputs {
  Table clocks;
  Table ahead;  // the covariates known ahead, with no gaps, from one position earlier on
  RowMatrix covariates, calendar, past;  // as networks read them
};

inline Index calendar_size(const Indices& seasons) {
  Index size = 0;
  for (const Index period : seasons) size += period <= 12 ? period - 1 : 6;
  return size;
}

// Three harmonics of each season; all of them if it is as short as a year of months.
inline RowMatrix calendar_waves(const Table& clocks, const Indices& seasons) {
  RowMatrix waves(clocks.rows(), calendar_size(seasons));
  for (Index row = 0; row < clocks.rows(); ++row) {
    double* cell = waves.data() + row * waves.cols();
    for (Index at = 0; at < length(seasons); ++at) {
      const double phase = clocks(row, at) - std::floor(clocks(row, at));
      const std::complex<double> turn = std::polar(1.0, 2 * double(EIGEN_PI) * phase);
      std::complex<double> wave = std::sqrt(2.0);
      for (Index harmonic = 1; harmonic <= (seasons[at] <= 12 ? seasons[at] / 2 : 3); ++harmonic) {
        wave *= turn;
        *cell++ = wave.real();
        if (2 * harmonic < seasons[at]) *cell++ = wave.imag();  // at half the period it is always 0
      }
    }
  }
  return waves;
}

struct Covariates {
  // In scales, of which the fitted range spans at most 4. Networks read nothing further out.
  static constexpr double furthest = 12;

  Index ahead = 0;         // the first so many columns are known ahead
  Indices used;            // those of them that networks read
  Indices curved;          // and those whose effect may bend
  bool by_factor = false;  // whether effects go on beyond their range as factors, or as sums
  Indices lags, past_lags;
  Array mean, gain, low, high;  // the gain is 0 for a column that never changed
  Table recent;                 // the latest rows, as far as the lags reach

  template <class Archive>
  void fields(Archive& field) {
    field("ahead", ahead);
    field("used", used);
    field("lags", lags);
    field("past_lags", past_lags);
    field("mean", mean);
    field("gain", gain);
    field("low", low);
    field("high", high);
    field("curved", curved);
    field("by_factor", by_factor);
    field("recent", recent);
  }

  void check() const {
    const Index memory = recent.rows();
    expect(0 <= ahead && ahead <= width() && within(used, 0, ahead - 1) &&
               within(curved, 0, ahead - 1) && memory > 0 && within(lags, 0, memory) &&
               within(past_lags, 1, memory) && gain.size() == width() && low.size() == width() &&
               high.size() == width() && recent.cols() == width(),
           "a covariate is not valid");
  }

  Index width() const { return mean.size(); }
  Index size_ahead() const { return length(used) * length(lags); }
  Index size_regressed() const { return 2 * ahead + 3 * length(curved); }
  Index size_past() const { return (width() - ahead) * length(past_lags); }

  // Before its first row, the history is taken to have been like its first cycle.
  static Covariates fitted(Table table, Index ahead, const Indices& lags,
                           const Indices& past_lags) {
    Covariates result{ahead, {}, {}, false, lags, past_lags};
    for (Index at = 0; at < table.cols(); ++at) fill_gaps(table.col(at), true);
    for (Index at = 0; at < ahead; ++at) result.used.push_back(at);
    result.mean = table.colwise().mean().transpose();
    result.low = table.colwise().minCoeff().transpose();
    result.high = table.colwise().maxCoeff().transpose();
    result.gain = Array::Zero(table.cols());
    for (Index at = 0; at < table.cols(); ++at) {
      const double range = result.high[at] - result.low[at];
      if (range < 1e-200) continue;
      const Index inside =
          (table.col(at) > result.low[at] && table.col(at) < result.high[at]).count();
      if (at < ahead && inside >= 60 && length(result.curved) < 24) result.curved.push_back(at);
      // A rare flag, scaled by its deviation alone, would swamp the reservoir.
      const double share = std::sqrt(((table.col(at) - result.mean[at]) / range).square().mean());
      result.gain[at] = 1 / (range * std::max(share, 0.25));
    }
    result.recent.resize(std::max<Index>({largest(lags), largest(past_lags), 1}), table.cols());
    for (Index row = 0; row < result.recent.rows(); ++row)
      result.recent.row(row) = table.row(row % table.rows());
    return result;
  }

  // Moves on past `seen` of the rows. If more rows may follow (not `is_final`), a gap is not
  // bridged toward the row after it, so that it does not matter where the rows are cut.
  Inputs read(const Rows& rows, Index seen, const Indices& seasons, bool is_final) {
    const Index count = rows.size(), memory = recent.rows();
    Table table(memory + count, width());
    table.topRows(memory) = recent;
    table.bottomRows(count) = rows.covariates;
    for (Index at = 0; at < width(); ++at) fill_gaps(table.col(at), is_final && at < ahead);
    recent = table.middleRows(seen, memory);

    Inputs inputs{rows.clocks, table.bottomLeftCorner(count + 1, ahead),
                  RowMatrix(count, size_ahead()), calendar_waves(rows.clocks, seasons),
                  RowMatrix(count, size_past())};
    const auto standardised = [&](Index at, Index lag) {
      const auto values = table.col(at).segment(memory - lag, count);
      return Array(((values - mean[at]) * gain[at]).max(-furthest).min(furthest));
    };
    Index column = 0;
    for (const Index lag : lags) {
      for (const Index at : used) inputs.covariates.col(column++) = standardised(at, lag);
    }
    column = 0;
    for (const Index lag : past_lags) {
      for (Index at = ahead; at < width(); ++at) inputs.past.col(column++) = standardised(at, lag);
    }
    return inputs;
  }

  // Whether, under a logarithm, the column acts by a power. Others act by an exponential.
  bool is_power(Index at) const { return low[at] > 0 && high[at] > low[at]; }

  // What a regression reads: each column known ahead, each one position earlier, and for a curved
  // one a tent at each quarter of its range. Tents are 0 beyond it, so only the line extrapolates.
  Table regressors(const Inputs& inputs, bool log) const {
    Table centred = inputs.ahead;
    for (Index at = 0; at < ahead; ++at) {
      auto column = centred.col(at);
      if (log && is_power(at)) {
        column = (column.max(low[at] / 10) / mean[at]).log();
        continue;
      }
      if (log) {  // an exponential would explode beyond the range
        const double range =
            high[at] > low[at] ? high[at] - low[at] : std::max(std::abs(mean[at]), 1.0);
        const Array inside = column.max(low[at] - range).min(high[at] + range),
                    beyond = column - inside;
        column = inside + range * beyond.sign() * (beyond.abs() / range).log1p();
      }
      column -= mean[at];
    }
    const Index count = centred.rows() - 1;
    Table table(count, size_regressed());
    table.leftCols(ahead) = centred.bottomRows(count);
    table.middleCols(ahead, ahead) = centred.topRows(count);
    Index column = 2 * ahead;
    for (const Index at : curved) {
      const Array quarters =
          4 * (inputs.ahead.col(at).tail(count) - low[at]) / (high[at] - low[at] + 1e-300);
      for (const int peak : {1, 2, 3}) table.col(column++) = (1 - (quarters - peak).abs()).max(0);
    }
    return table;
  }

  // Whether some covariate lies well outside the range that it had in the fit.
  bool is_far(const Inputs& inputs, Index row) const {
    for (Index at = 0; at < ahead; ++at) {
      const double range = high[at] - low[at], value = inputs.ahead(row + 1, at);
      if (range > 0 && std::abs(value - (low[at] + high[at]) / 2) > 0.7 * range) return true;
    }
    return false;
  }
};

}  // namespace echocast::ensemble
