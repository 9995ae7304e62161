/// Each work-group handles one sample. The largest logit is subtracted first, so that exp() cannot
/// overflow.
KERNEL softmax_cross_entropy(int classes, TENSOR(logits), TENSOR(targets), TENSOR(sample_weights),
                             TENSOR(loss_scale), TENSOR(losses), TENSOR(dlogits)) {
  local float peaks[GROUP_SIZE];
  local Wide shared[GROUP_SIZE];
  const int me = get_local_id(0);
  const long sample = get_group_id(0);
  global const Stored* scores = AT(Stored, logits) + sample * classes;
  global const float* wanted = AT(float, targets) + sample * classes;

  float largest = -INFINITY;
  for (int c = me; c < classes; c += GROUP_SIZE) largest = fmax(largest, WIDEN_ONE(scores + c));
  peaks[me] = largest;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int other = 0; other < min(classes, GROUP_SIZE); ++other)
    largest = fmax(largest, peaks[other]);

  float total = 0;
  float target_sum = 0;
  float target_logit = 0;
  for (int c = me; c < classes; c += GROUP_SIZE) {
    const float shifted = WIDEN_ONE(scores + c) - largest;
    total += exp(shifted);
    target_sum += wanted[c];
    target_logit += wanted[c] * shifted;
  }
  total = group_sum((Wide)(total, 0), shared).x;
  target_sum = group_sum((Wide)(target_sum, 0), shared).x;
  target_logit = group_sum((Wide)(target_logit, 0), shared).x;
  if (me == 0) AT(float, losses)[sample] = target_sum * log(total) - target_logit;

  const float weight =
      AT(float, sample_weights)[sample] * (HAS(loss_scale) ? *AT(float, loss_scale) : 1);
  for (int c = me; c < classes; c += GROUP_SIZE) {
    const float probability = exp(WIDEN_ONE(scores + c) - largest) / total;
    NARROW_ONE(AT(Stored, dlogits) + sample * classes + c,
               weight * (probability * target_sum - wanted[c]));
  }
}
