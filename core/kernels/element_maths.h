#pragma once

// What the fused kernels do with one element, on a GPU and on the CPU alike. The engine puts this text in front
// of GPU.cu for NVRTC, which has no headers.

#ifdef __CUDACC_RTC__
#define PER_ELEMENT __device__ inline
#else
#include <bit>
#include <cmath>
#include <numbers>
#define PER_ELEMENT inline
#endif

namespace trainyard::element {

#ifdef __CUDACC_RTC__
PER_ELEMENT unsigned bits_of(float value) { return __float_as_uint(value); }
PER_ELEMENT float float_of(unsigned bits) { return __uint_as_float(bits); }
PER_ELEMENT float reciprocal(float x) { return __fdividef(1, x); }
PER_ELEMENT float square_root(float x) { return sqrtf(x); }
PER_ELEMENT float exponential(float x) { return __expf(x); }
#else
PER_ELEMENT unsigned bits_of(float value) { return std::bit_cast<unsigned>(value); }
PER_ELEMENT float float_of(unsigned bits) { return std::bit_cast<float>(bits); }
PER_ELEMENT float reciprocal(float x) { return 1 / x; }
PER_ELEMENT float square_root(float x) { return std::sqrt(x); }

/// Within two roundings, in a form that the compiler makes vector code of. It is 0 below -60 and stops growing at 60,
/// so that it leads to no subnormal numbers, which slow a CPU's products down a hundredfold.
PER_ELEMENT float exponential(float x) {
  constexpr float kLimit = 60;
  // Adding this leaves the nearest whole number in the lowest bits.
  constexpr float kRounder = 0x1.8p23F;
  const float bounded = x > kLimit ? kLimit : x;
  const float shifted = bounded * std::numbers::log2e_v<float> + kRounder;
  const float doublings = shifted - kRounder;
  // ln 2 in two parts, the first of which multiplies exactly.
  const float r = (bounded - doublings * (0xb172 / 65536.F)) - doublings * 0x1.7f7d1cp-20F;
  const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.F / 6 + r * tail)));
  return x < -kLimit ? 0 : series * float_of((bits_of(shifted) + 127U) << 23U);
}
#endif

PER_ELEMENT float sigmoid(float x) { return reciprocal(1 + exponential(-x)); }

PER_ELEMENT float gated(float gate, float value) { return value * (gate * sigmoid(gate)); }

/// Replaces the gate and the value with their gradients.
PER_ELEMENT void gated_backward(float gradient, float& gate, float& value) {
  const float open = sigmoid(gate);
  const float of_value = gradient * gate * open;
  gate = gradient * value * open * (1 + gate * (1 - open));
  value = of_value;
}

PER_ELEMENT void rotate(float& first, float& second, float cosine, float sine) {
  const float turned = first * cosine - second * sine;
  second = second * cosine + first * sine;
  first = turned;
}

/// Normalising discards the part of the gradient that lies along the input.
PER_ELEMENT float norm_backward(float gained_gradient, float normal, float along_input, float inverse_rms) {
  return (gained_gradient - normal * along_input) * inverse_rms;
}

/// MurmurHash3's finaliser.
PER_ELEMENT unsigned scramble(unsigned bits) {
  bits = (bits ^ (bits >> 16U)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13U)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16U);
}

struct DropoutFactors {
  unsigned site;
  int threshold;  ///< Random numbers below it drop their element.
  float gain;     ///< Of those that stay.
};

PER_ELEMENT float drop(float value, unsigned token_key, unsigned column, DropoutFactors with) {
  const bool stays = static_cast<int>(scramble(token_key ^ scramble(column ^ with.site))) >= with.threshold;
  return value * (stays ? with.gain : 0);
}

struct AdamFactors {
  float of_gradient;  ///< Unscales and clips it.
  float added_decay;  ///< Adam's: this much of the weight joins the gradient.
  float of_weight;    ///< AdamW's decay.
  float mean_rate;    ///< 1 - beta1.
  float square_rate;  ///< 1 - beta2.
  float of_square;    ///< beta2.
  float of_root;      ///< Corrects the bias of the square's root.
  float step;         ///< The rate, with the mean's bias corrected.
  float eps;
  unsigned noise_key;  ///< Element i rounds 16-bit moments by scramble(noise_key + i).
};

// A moment is fp32, or the bits of a bf16. Those round up with the probability that keeps their expected value.
PER_ELEMENT float moment_value(float moment) { return moment; }
PER_ELEMENT float moment_value(unsigned short moment) { return float_of(static_cast<unsigned>(moment) << 16U); }
PER_ELEMENT void keep_moment(float& moment, float value, unsigned /*noise*/) { moment = value; }
PER_ELEMENT void keep_moment(unsigned short& moment, float value, unsigned noise) {
  moment = static_cast<unsigned short>((bits_of(value) + noise) >> 16U);
}

/// Returns the new weight.
template <typename Moment>
PER_ELEMENT float adam(float weight, float raw_gradient, Moment& kept_mean, Moment& kept_square, unsigned index,
                       const AdamFactors& with) {
  const float gradient = raw_gradient * with.of_gradient + weight * with.added_decay;
  const float mean = moment_value(kept_mean) + (gradient - moment_value(kept_mean)) * with.mean_rate;
  const float square = moment_value(kept_square) * with.of_square + gradient * gradient * with.square_rate;
  const unsigned noise = scramble(with.noise_key + index);
  keep_moment(kept_mean, mean, noise & 0xffffU);
  keep_moment(kept_square, square, noise >> 16U);
  return weight * with.of_weight - with.step * mean / (square_root(square) * with.of_root + with.eps);
}

}  // namespace trainyard::element
