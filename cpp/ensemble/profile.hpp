// The shape of a season: its mean by phase, with each harmonic shrunk by how much it varies.
#pragma once

#include <complex>
#include <map>

#include "ensemble/rows.hpp"

namespace echocast::ensemble {

// The discrete Fourier transform of each row, as two matrix products. Eigen's core has no FFT.
class Fourier {
 public:
  using Complex = Eigen::MatrixXcd;

  // The size splits into this factor and a smaller one.
  static Index outer_size(Index size) {
    Index outer = size <= 32 ? size : static_cast<Index>(std::sqrt(size));
    while (size % outer) ++outer;
    return outer;
  }

  static const Fourier& of_size(Index size) {
    thread_local std::map<Index, Fourier> kept;
    if (kept.size() > 8) kept.clear();
    return kept.try_emplace(size, size).first->second;
  }

  explicit Fourier(Index size) : outer_(outer_size(size)), inner_(size / outer_) {
    first_ = roots(outer_, outer_, outer_);
    twiddles_ = roots(inner_, outer_, size);
    second_ = roots(inner_, inner_, inner_);
  }

  Complex operator()(const Complex& rows) const {
    const Index count = rows.rows();
    const Complex half = Complex::ConstMapType(rows.data(), count * inner_, outer_) * first_;
    if (inner_ == 1) return half;
    Complex result(count, rows.cols()), part;
    for (Index low = 0; low < outer_; ++low) {
      part = Complex::ConstMapType(&half(0, low), count, inner_) * twiddles_.col(low).asDiagonal();
      part *= second_;
      for (Index high = 0; high < inner_; ++high) result.col(low + outer_ * high) = part.col(high);
    }
    return result;
  }

 private:
  static Complex roots(Index rows, Index columns, Index size) {
    return Complex::NullaryExpr(rows, columns, [size](Index row, Index column) {
      return std::polar(1.0, -2 * double(EIGEN_PI) * (row * column % size) / size);
    });
  }

  Index outer_, inner_;
  Complex first_, twiddles_, second_;
};

inline Index phase_of(double clock, Index size) {
  return std::llrint((clock - std::floor(clock)) * size) % size;
}

inline Array profile_at(const Array& shape, const Eigen::Ref<const Array>& clock) {
  const Index size = shape.size();
  return clock.unaryExpr([&](double cycles) {
    const double place = (cycles - std::floor(cycles)) * size;
    const Index below = std::min(static_cast<Index>(place), size - 1);
    return shape[below] +
           (place - below) * (shape[below + 1 < size ? below + 1 : 0] - shape[below]);
  });
}

// The values less their trend, from the row `first` that it returns to as far before the end.
inline Index detrend(Array& values, Index size) {
  const Index rows = values.size();
  if (rows < 3 * size) {  // a moving average would use up one of the few cycles
    const double slope = (values.tail(rows - size) - values.head(rows - size)).mean() / size;
    values -= slope * Array::LinSpaced(rows, 0, rows - 1);
    return 0;
  }
  Array sums = Array::Zero(rows + 1);
  for (Index row = 0; row < rows; ++row) sums[row + 1] = sums[row] + values[row];
  const Array means = (sums.tail(rows + 1 - size) - sums.head(rows + 1 - size)) / size;
  const Index first = size / 2, count = rows - 2 * first;
  values.segment(first, count) -= (means.head(count) + means.tail(count)) / 2;
  return first;
}

// Each cycle counts `decay` times the next. Noise gives a flat shape.
inline Array fit_profile(Array values, const Mask& known, const Eigen::Ref<const Array>& clock,
                         Index period, double decay) {
  // A long period with a large prime factor would need a huge matrix. Phases are interpolated.
  Index size = period;
  while (Fourier::outer_size(size) > 1500) --size;
  if (values.size() < period + 3) return Array::Zero(size);
  const Index first = detrend(values, period), count = values.size() - 2 * first;

  Indices phases(count), ages(count);
  const Index latest = std::llrint(clock.segment(first, count).maxCoeff() * size);
  for (Index at = 0; at < count; ++at) {
    phases[at] = phase_of(clock[first + at], size);
    ages[at] = std::min<Index>((latest - std::llrint(clock[first + at] * size)) / size, count);
  }
  Array by_age = Array::Ones(largest(ages) + 1), weights(count);
  for (Index age = 1; age < by_age.size(); ++age)
    by_age[age] = std::max(by_age[age - 1] * decay, 1e-30);
  Array totals = Array::Constant(size, 1e-100), shape = Array::Zero(size);
  for (Index at = 0; at < count; ++at) {
    totals[phases[at]] += weights[at] = known[first + at] ? by_age[ages[at]] : 1e-60;
    shape[phases[at]] += weights[at] * values[first + at];
  }
  shape /= totals;

  // Row 0 is the shape. The others hold the residuals, of two cycles each.
  Fourier::Complex cycles = Fourier::Complex::Zero(by_age.size() / 2 + 2, size);
  cycles.row(0) = shape.matrix().transpose().cast<std::complex<double>>();
  double taken_up = 0;  // of each residual, by the mean
  for (Index at = 0; at < count; ++at) {
    const double share = weights[at] / totals[phases[at]];
    const double residual = share * (values[first + at] - shape[phases[at]]);
    auto& cell = cycles(1 + ages[at] / 2, phases[at]);
    ages[at] % 2 ? cell.imag(residual) : cell.real(residual);
    taken_up += share * share / size;
  }
  const Fourier& fourier = Fourier::of_size(size);
  const Fourier::Complex spectra = fourier(cycles);
  const Array power = spectra.bottomRows(spectra.rows() - 1).colwise().squaredNorm().transpose();
  const Array signal =
      spectra.row(0).array().abs2().transpose() * std::max(1 - taken_up, 0.05) + 1e-300;
  // Where the season as a whole hardly stands out, a harmonic must do so all the more.
  const double faint = std::min(power.tail(size - 1).sum() / signal.tail(size - 1).sum(), 1.0);
  const double caution = 1 + 2 * faint * faint;
  Fourier::Complex kept = Fourier::Complex::Zero(1, size);
  for (Index harmonic = 1; harmonic < size; ++harmonic) {
    double noise = 0;
    for (Index near = harmonic - 2; near <= harmonic + 2; ++near) {
      noise += (power[(size + near) % size] + power[(2 * size - near) % size]) / 10;
    }
    kept(0, harmonic) =
        std::conj(spectra(0, harmonic)) * std::max(1 - caution * noise / signal[harmonic], 0.0);
  }
  return fourier(kept).real().transpose() / size;
}

}  // namespace echocast::ensemble
