/// Each work-group handles one sample. The largest logit is subtracted first, so that exp() cannot
/// overflow.
KERNEL softmax_cross_entropy(int classes, PLACE(logits), PLACE(targets), PLACE(sample_weights),
                             PLACE(loss_scale), PLACE(losses), PLACE(dlogits)) {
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
  float mass = 0;
  float agreement = 0;
  for (int c = me; c < classes; c += GROUP_SIZE) {
    const float shifted = WIDEN_ONE(scores + c) - largest;
    total += exp(shifted);
    mass += wanted[c];
    agreement += wanted[c] * shifted;
  }
  total = group_sum((Wide)(total, 0), shared).x;
  mass = group_sum((Wide)(mass, 0), shared).x;
  agreement = group_sum((Wide)(agreement, 0), shared).x;
  if (me == 0) AT(float, losses)[sample] = mass * log(total) - agreement;

  const float weight =
      AT(float, sample_weights)[sample] * (HAS(loss_scale) ? *AT(float, loss_scale) : 1);
  for (int c = me; c < classes; c += GROUP_SIZE) {
    const float probability = exp(WIDEN_ONE(scores + c) - largest) / total;
    NARROW_ONE(AT(Stored, dlogits) + sample * classes + c,
               weight * (probability * mass - wanted[c]));
  }
}
