// GELU in its tanh form: x/2 * (1 + tanh(u)), with u = sqrt(2/pi) * (x + 0.044715 x^3).
//
// It is computed as x * sigmoid(2u). That is the same function, costs one exponential, and does
// not cancel for negative x.
#pragma once

namespace nfc {

constexpr float kGeluLinear = 1.5957691216057308f; // 2 * sqrt(2/pi)
constexpr float kGeluCubic = kGeluLinear * 0.044715f;

__device__ inline float gelu_gate(float x) {
  return __fdividef(1.0f, 1.0f + __expf(-x * (kGeluLinear + kGeluCubic * x * x)));
}

__device__ inline float gelu(float x) { return x * gelu_gate(x); }

__device__ inline float gelu_slope(float x) {
  const float gate = gelu_gate(x);
  // Past |x| = 20 the gate is exactly 0 or 1. The limit keeps that 0 from meeting an infinity.
  const float square = fminf(x * x, 400.0f);
  return gate + x * (gate * (1.0f - gate) * (kGeluLinear + 3.0f * kGeluCubic * square));
}

} // namespace nfc
