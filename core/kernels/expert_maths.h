#pragma once

// What the experts' CPU and GPU kernels share. For NVRTC, the engine puts this text after element_maths.h.

#ifndef __CUDACC_RTC__
#include "kernels/element_maths.h"
#endif

namespace trainyard::element {

/// An expert's activation: (up + offset)·gate·sigmoid(alpha·gate + cubic·gate³). SwiGLU, GeGLU with the tanh
/// approximation, and gpt-oss's clamped SwiGLU all have this form.
struct Gating {
  float alpha = 1;
  float cubic = 0;
  float offset = 0;
  float limit = 3.402823466e38F;  ///< Clamps the gate from above, and `up` from both sides.
  bool alternates = false;        ///< A row is gate, up, gate, up, and not all gates first.
};

PER_ELEMENT float at_most(float x, float limit) { return x > limit ? limit : x; }
PER_ELEMENT float within(float x, float limit) { return x < -limit ? -limit : at_most(x, limit); }

/// It is 0 far to the left, where its gradients would become subnormal.
PER_ELEMENT float gate_sigmoid(float gate, const Gating& gating) {
  const float argument = gate * (gating.alpha + gating.cubic * gate * gate);
  const float sig = sigmoid(argument);
  return argument < -30 ? 0 : sig;
}

PER_ELEMENT float gated(float raw_gate, float raw_up, const Gating& gating) {
  const float gate = at_most(raw_gate, gating.limit);
  const float sig = gate_sigmoid(gate, gating);
  return (within(raw_up, gating.limit) + gating.offset) * (gate * sig);
}

/// Overwrites `gate` and `up` with their gradients, and returns gated().
PER_ELEMENT float gated_backward(float gradient, float& gate, float& up, const Gating& gating) {
  const float g = at_most(gate, gating.limit);
  const float u = within(up, gating.limit);
  const float sig = gate_sigmoid(g, gating);
  const float slope = sig * (1 + g * (1 - sig) * (gating.alpha + 3 * gating.cubic * g * g));
  const float d_gate = gradient * (u + gating.offset) * slope;
  const float d_up = gradient * (g * sig);
  gate = gate > gating.limit ? 0 : d_gate;
  up = (up < 0 ? -up : up) > gating.limit ? 0 : d_up;
  return (u + gating.offset) * (g * sig);
}

/// The scale of the first or second half of an MXFP4 block, from the block's last word.
PER_ELEMENT float mxfp4_scale(unsigned exponents, unsigned half) {
  const unsigned exponent = (exponents >> (8 * half)) & 255U;
  return float_of(exponent == 0 ? 1U << 22U : exponent << 23U);
}

enum class Storage : int { kElements, kFp32, kNf4, kMxfp4 };

/// How one expert's matrix lies in a GPU's memory: row-major, and used as it is or transposed.
struct StoredMatrix {
  Storage storage;
  int lines;
  int width;
  bool transposed;
};

}  // namespace trainyard::element
