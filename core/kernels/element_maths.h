#pragma once

// The per-element arithmetic that the GPU and CPU kernels share. The engine prepends this text to gpu_kernels.cu for
// NVRTC, which has no headers.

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
PER_ELEMENT float hyperbolic_tangent(float x) { return tanhf(x); }
#else
PER_ELEMENT unsigned bits_of(float value) { return std::bit_cast<unsigned>(value); }
PER_ELEMENT float float_of(unsigned bits) { return std::bit_cast<float>(bits); }
PER_ELEMENT float reciprocal(float x) { return 1 / x; }
PER_ELEMENT float square_root(float x) { return std::sqrt(x); }

/// exp() to within two roundings, in a form that the compiler vectorizes. It is 0 below -60 and saturates at 60, to
/// avoid subnormal numbers, which make CPU matmuls a hundred times slower.
PER_ELEMENT float exponential(float x) {
  constexpr float kLimit = 60;
  // Adding this leaves the nearest integer in the lowest bits.
  constexpr float kRounder = 0x1.8p23F;
  const float bounded = x > kLimit ? kLimit : x;
  const float shifted = bounded * std::numbers::log2e_v<float> + kRounder;
  const float exponent = shifted - kRounder;
  // ln 2 in two parts, the first of which multiplies exactly.
  const float r = (bounded - exponent * (0xb172 / 65536.F)) - exponent * 0x1.7f7d1cp-20F;
  const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.F / 6 + r * tail)));
  return x < -kLimit ? 0 : series * float_of((bits_of(shifted) + 127U) << 23U);
}

/// tanh() that vectorizes too. Near 0 the exponentials would cancel, so it is a Padé approximant there.
PER_ELEMENT float hyperbolic_tangent(float x) {
  const float square = x * x;
  const float power = exponential(2 * x);
  const bool is_small = square < 0.5F;
  const float numerator = is_small ? x * (945 + square * (105 + square)) : power - 1;
  return numerator / (is_small ? 945 + square * (420 + 15 * square) : power + 1);
}
#endif

PER_ELEMENT float soft_cap(float x, float cap) { return cap * hyperbolic_tangent(x * (1 / cap)); }

/// The derivative of soft_cap(), from its result. It is 0 for a masked score of minus infinity.
PER_ELEMENT float soft_cap_slope(float capped, float cap) {
  const float tangent = capped * (1 / cap);
  const float slope = 1 - tangent * tangent;
  return slope < 0 ? 0 : slope;
}

PER_ELEMENT float sigmoid(float x) { return reciprocal(1 + exponential(-x)); }

PER_ELEMENT float silu_mul(float gate, float up) { return up * (gate * sigmoid(gate)); }

/// Overwrites `gate` and `up` with their gradients.
PER_ELEMENT void silu_mul_backward(float gradient, float& gate, float& up) {
  const float sig = sigmoid(gate);
  const float d_up = gradient * gate * sig;
  gate = gradient * up * sig * (1 + gate * (1 - sig));
  up = d_up;
}

/// The function f of a gated linear unit, f(gate)·up.
enum class Gate : int { kSilu, kGeluTanh, kSigmoid };

// The tanh approximation of GELU is x·sigmoid(x·(kGeluLinear + kGeluCubic·x²)).
constexpr float kGeluLinear = 1.5957691216F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

/// It is 0 far to the left, where its gradients would become subnormal.
PER_ELEMENT float gelu_sigmoid(float x) {
  const float argument = x * (kGeluLinear + kGeluCubic * x * x);
  const float sig = sigmoid(argument);
  return argument < -30 ? 0 : sig;
}

PER_ELEMENT float gated(Gate function, float gate, float up) {
  if (function == Gate::kSilu) return silu_mul(gate, up);
  return up * (function == Gate::kGeluTanh ? gate * gelu_sigmoid(gate) : sigmoid(gate));
}

/// Overwrites `gate` and `up` with their gradients.
PER_ELEMENT void gated_backward(Gate function, float gradient, float& gate, float& up) {
  if (function == Gate::kSilu) {
    silu_mul_backward(gradient, gate, up);
    return;
  }
  const bool is_gelu = function == Gate::kGeluTanh;
  const float sig = is_gelu ? gelu_sigmoid(gate) : sigmoid(gate);
  const float bell = sig * (1 - sig);
  const float slope = is_gelu ? sig + bell * gate * (kGeluLinear + 3 * kGeluCubic * gate * gate) : bell;
  const float d_up = gradient * (is_gelu ? gate * sig : sig);
  gate = gradient * up * slope;
  up = d_up;
}

PER_ELEMENT void rotate_pair(float& first, float& second, float cosine, float sine) {
  const float rotated = first * cosine - second * sine;
  second = second * cosine + first * sine;
  first = rotated;
}

/// RMSNorm's backward pass removes the gradient's component along the normalized input.
PER_ELEMENT float norm_backward(float weighted_gradient, float normalized, float projection, float inverse_rms) {
  return (weighted_gradient - normalized * projection) * inverse_rms;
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
  float scale;    ///< 1 / (1 - p).
};

PER_ELEMENT float apply_dropout(float value, unsigned token_key, unsigned column, DropoutFactors factors) {
  const bool is_kept = static_cast<int>(scramble(token_key ^ scramble(column ^ factors.site))) >= factors.threshold;
  return value * (is_kept ? factors.scale : 0);
}

struct AdamFactors {
  float grad_scale;    ///< Undoes the loss scale and applies gradient clipping.
  float l2_decay;      ///< Adam's weight decay, which is added to the gradient.
  float decay_factor;  ///< AdamW's decoupled weight decay: 1 - lr * weight_decay.
  float one_minus_beta1;
  float one_minus_beta2;
  float beta2;
  float inv_sqrt_bias_correction2;  ///< 1 / sqrt(1 - beta2^t).
  float step_size;                  ///< lr / (1 - beta1^t).
  float eps;
  unsigned noise_key;  ///< Element i rounds 16-bit moments by scramble(noise_key + i).
};

// A moment is stored as fp32 or as the bits of a bf16. bf16 uses stochastic rounding, which is unbiased.
PER_ELEMENT float load_moment(float moment) { return moment; }
PER_ELEMENT float load_moment(unsigned short moment) { return float_of(static_cast<unsigned>(moment) << 16U); }
PER_ELEMENT void store_moment(float& moment, float value, unsigned /*noise*/) { moment = value; }
PER_ELEMENT void store_moment(unsigned short& moment, float value, unsigned noise) {
  moment = static_cast<unsigned short>((bits_of(value) + noise) >> 16U);
}

/// Returns the new weight.
template <typename Moment>
PER_ELEMENT float adam(float weight, float raw_gradient, Moment& stored_exp_avg, Moment& stored_exp_avg_sq,
                       unsigned index, const AdamFactors& factors) {
  const float gradient = raw_gradient * factors.grad_scale + weight * factors.l2_decay;
  const float exp_avg =
      load_moment(stored_exp_avg) + (gradient - load_moment(stored_exp_avg)) * factors.one_minus_beta1;
  const float exp_avg_sq =
      load_moment(stored_exp_avg_sq) * factors.beta2 + gradient * gradient * factors.one_minus_beta2;
  const unsigned noise = scramble(factors.noise_key + index);
  store_moment(stored_exp_avg, exp_avg, noise & 0xffffU);
  store_moment(stored_exp_avg_sq, exp_avg_sq, noise >> 16U);
  return weight * factors.decay_factor -
         factors.step_size * exp_avg / (square_root(exp_avg_sq) * factors.inv_sqrt_bias_correction2 + factors.eps);
}

}  // namespace trainyard::element
