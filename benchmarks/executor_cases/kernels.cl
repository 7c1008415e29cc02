// The kernels of kernels.cu. Oclgrind and PoCL have no shuffle, so the reduction takes the same
// steps through local memory.
kernel void matrix_product(global const float *a, global const float *b, global float *c, int n) {
  local float left[16][16], right[16][16];
  const int x = get_local_id(0), y = get_local_id(1);
  const int column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int tile = 0; tile < n; tile += 16) {
    left[y][x] = a[row * n + tile + x];
    right[y][x] = b[(tile + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 16; ++k)
      sum += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + column] = sum;
}

kernel void reduction(global const float *a, global const float *b, global float *c, int n) {
  local float lanes[256];
  const int t = get_local_id(0);
  lanes[t] = a[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int step = 16; step > 0; step /= 2) {
    if (t % 32 < step)
      lanes[t] += lanes[t + step];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (t == 0) {
    float total = 0;
    for (int warp = 0; warp < 8; ++warp)
      total += lanes[32 * warp];
    c[get_group_id(0)] = total;
  }
}

kernel void elementwise(global const float *a, global const float *b, global float *c, int n) {
  const int i = get_global_id(0);
  if (i < n)
    c[i] = 2 * a[i] + b[i];
}

kernel void histogram(global const float *a, global const float *b, global float *c, int n) {
  const int i = get_global_id(0);
  if (i < n)
    atomic_add((global int *)c + (int)a[i], 1);
}
