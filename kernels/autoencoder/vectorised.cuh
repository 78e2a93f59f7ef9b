// Loss and update with a thread for every four elements. The parameters are padded to a multiple of four.
#pragma once
#include "common.cuh"

#define FUSED 1

__global__ void mse_loss(const float* y, const float* target, float* delta, float weight, float* loss) {
  const float4 got = reinterpret_cast<const float4*>(y)[element()],
               wanted = reinterpret_cast<const float4*>(target)[element()];
  const float4 e = {got.x - wanted.x, got.y - wanted.y, got.z - wanted.z, got.w - wanted.w};
  reinterpret_cast<float4*>(delta)[element()] = {2 * weight * e.x, 2 * weight * e.y, 2 * weight * e.z,
                                                 2 * weight * e.w};
  add_across_warp(loss, weight * (e.x * e.x + e.y * e.y + e.z * e.z + e.w * e.w));
}

__global__ void sgd_update(float* parameters, const float* gradient, int count, const float* squared_norm) {
  if (4 * element() >= count) return;
  const float rate = clipped_rate(squared_norm);
  const float4 g = reinterpret_cast<const float4*>(gradient)[element()];
  float4& p = reinterpret_cast<float4*>(parameters)[element()];
  p = {p.x - rate * g.x, p.y - rate * g.y, p.z - rate * g.z, p.w - rate * g.w};
}
