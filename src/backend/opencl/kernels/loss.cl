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

/// Each work-group handles one sample.
KERNEL element_loss(int outputs, int squares, TENSOR(logits), TENSOR(targets),
                    TENSOR(target_weights), TENSOR(sample_weights), TENSOR(loss_scale),
                    TENSOR(losses), TENSOR(dlogits)) {
  local Wide shared[GROUP_SIZE];
  const int me = get_local_id(0);
  const long sample = get_group_id(0);
  const float weight =
      AT(float, sample_weights)[sample] * (HAS(loss_scale) ? *AT(float, loss_scale) : 1);
  float total = 0;
  for (long i = sample * outputs + me; i < (sample + 1) * outputs; i += GROUP_SIZE) {
    const float output = WIDEN_ONE(AT(Stored, logits) + i);
    const float target = AT(float, targets)[i];
    const float share = AT(float, target_weights)[i];
    float slope = 0;
    total += share * (squares ? squared_error(output, target, &slope)
                              : sigmoid_cross_entropy(output, target, &slope));
    NARROW_ONE(AT(Stored, dlogits) + i, weight * share * slope);
  }
  total = group_sum((Wide)(total, 0), shared).x;
  if (me == 0) AT(float, losses)[sample] = total;
}
