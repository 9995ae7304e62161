// The optimizer's passes over the flat buffers. The formulas are in backend/update_formulas.h.

#define OVERFLOWED(flag) (HAS(flag) && *AT(float, flag) != 0)
/// Reads a segment's sum, or 0 if the update rule does not need that sum.
#define SUM_AT(sums, segment) (HAS(sums) ? from_f64(AT(ulong, sums)[segment]).x : 0)

/// The table that op::SegmentRow describes.
typedef struct {
  global const ulong* table;
  int count;
} Segments;

static inline int end_of(Segments segments, int s) {
  return s < 0 ? 0 : int_from_f64(segments.table[SEGMENT_END * segments.count + s]);
}

static inline float weight_decay_of(Segments segments, int s) {
  return from_f64(segments.table[SEGMENT_WEIGHT_DECAY * segments.count + s]).x;
}

static inline bool is_adapted(Segments segments, int s) {
  return segments.table[SEGMENT_ADAPTED * segments.count + s] != 0;
}

static inline int segment_holding(Segments segments, int element) {
  int low = 0;
  for (int high = segments.count - 1; low < high;) {
    const int middle = (low + high) / 2;
    if (end_of(segments, middle) > element) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

KERNEL clear_flag(TENSOR(flag)) {
  if (get_global_id(0) == 0) *AT(float, flag) = 0;
}

KERNEL find_overflow(int count, TENSOR(gradients), TENSOR(overflow)) {
  ITEM_BELOW(octets_in(count));
  const Octet at = {0, item * 8, count};
  if (!all(isfinite(load_float(AT(float, gradients), at)))) atomic_xchg(AT(float, overflow), 1.0f);
}

/// Each segment has `parts` work-groups.
KERNEL segment_products(int columns, int parts, TENSOR(table), TENSOR(a), TENSOR(b),
                        TENSOR(partials)) {
  local Wide shared[GROUP_SIZE];
  const Segments segments = {AT(ulong, table), columns};
  const int s = get_group_id(0) / parts;
  const int first = end_of(segments, s - 1) / 8 + get_group_id(0) % parts * GROUP_SIZE;
  const int end = end_of(segments, s) / 8;
  Wide sum = 0;
  for (int i = first + get_local_id(0); i < end; i += parts * GROUP_SIZE) {
    const float8 left = vload8(i, AT(float, a));
    const float8 right = vload8(i, AT(float, b));
    sum = wide_add(sum, (Wide)(dot(left.lo, right.lo) + dot(left.hi, right.hi), 0));
  }
  sum = group_sum(sum, shared);
  if (get_local_id(0) == 0) AT(Wide, partials)[get_group_id(0)] = sum;
}

KERNEL finish_segment_products(int columns, int parts, TENSOR(partials), TENSOR(sums)) {
  ITEM_BELOW(columns);
  Wide sum = 0;
  for (int part = 0; part < parts; ++part)
    sum = wide_add(sum, AT(Wide, partials)[item * parts + part]);
  AT(ulong, sums)[item] = to_f64(sum);
}

/// Runs as a single work-group, so that the update is counted only after every work-item has read
/// the count.
KERNEL plan_update(int columns, struct Rule rule, TENSOR(table), TENSOR(learning_rate),
                   TENSOR(loss_scale), TENSOR(overflow), TENSOR(gradient_squares),
                   TENSOR(parameter_squares), TENSOR(gradient_dots), TENSOR(updates),
                   TENSOR(plan)) {
  local Wide shared[GROUP_SIZE];
  const int me = get_local_id(0);
  const Segments segments = {AT(ulong, table), columns};
  Wide squares = 0;
  Wide gradient_dot = 0;
  for (int s = me; s < columns; s += GROUP_SIZE) {
    squares = wide_add(squares, (Wide)(SUM_AT(gradient_squares, s), 0));
    if (is_adapted(segments, s))
      gradient_dot = wide_add(gradient_dot, (Wide)(SUM_AT(gradient_dots, s), 0));
  }
  squares = group_sum(squares, shared);
  gradient_dot = group_sum(gradient_dot, shared);
  const struct StepFacts facts = {
      *AT(float, learning_rate), HAS(loss_scale) ? *AT(float, loss_scale) : 1,
      HAS(updates) ? *AT(float, updates) + 1 : 0, squares.x, gradient_dot.x};
  for (int s = me; s < columns; s += GROUP_SIZE) {
    const struct SegmentFacts segment = {is_adapted(segments, s), weight_decay_of(segments, s),
                                         SUM_AT(parameter_squares, s), SUM_AT(gradient_squares, s),
                                         SUM_AT(gradient_dots, s)};
    const struct SegmentPlan planned = plan_segment(rule, facts, segment);
    global float* column = AT(float, plan) + s;
    column[PLAN_GRADIENT_FACTOR * columns] = planned.gradient_factor;
    column[PLAN_RATE * columns] = planned.rate;
    column[PLAN_SQUARE_FACTOR * columns] = planned.square_factor;
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (me == 0 && HAS(updates) && !OVERFLOWED(overflow)) *AT(float, updates) = facts.updates;
}

KERNEL apply_update(int items, int columns, struct Rule rule, TENSOR(table), TENSOR(gradients),
                    TENSOR(preconditioned), TENSOR(plan), TENSOR(learning_rate), TENSOR(overflow),
                    TENSOR(parameters), TENSOR(velocity), TENSOR(squares)) {
  ITEM_BELOW(items);
  if (OVERFLOWED(overflow)) return;
  const Segments segments = {AT(ulong, table), columns};
  const int s = segment_holding(segments, item * 8);
  global const float* column = AT(float, plan) + s;
  const struct SegmentUpdate update =
      segment_update(rule, *AT(float, learning_rate), weight_decay_of(segments, s),
                     column[PLAN_GRADIENT_FACTOR * columns], column[PLAN_RATE * columns],
                     column[PLAN_SQUARE_FACTOR * columns]);
  const bool replaced = HAS(preconditioned) && is_adapted(segments, s);

  float g[8], w[8], v[8], square[8];
  vstore8(replaced ? vload8(item, AT(float, preconditioned)) : vload8(item, AT(float, gradients)),
          0, g);
  vstore8(vload8(item, AT(float, parameters)), 0, w);
  vstore8(vload8(item, AT(float, velocity)), 0, v);
  vstore8(HAS(squares) ? vload8(item, AT(float, squares)) : (float8)0, 0, square);
  for (int i = 0; i < 8; ++i) update_element(rule.kind, update, g[i], w + i, v + i, square + i);
  vstore8(vload8(0, w), item, AT(float, parameters));
  vstore8(vload8(0, v), item, AT(float, velocity));
  if (HAS(squares)) vstore8(vload8(0, square), item, AT(float, squares));
}

KERNEL blend(int count, TENSOR(x), TENSOR(share), TENSOR(overflow), TENSOR(average)) {
  ITEM_BELOW(count);
  if (OVERFLOWED(overflow)) return;
  global float* kept = AT(float, average) + item;
  *kept += *AT(float, share) * (AT(float, x)[item] - *kept);
}

KERNEL adjust_loss_scale(struct ScalingRule rule, TENSOR(overflow), TENSOR(state)) {
  if (get_global_id(0) != 0) return;
  *AT(struct LossScale, state) = adjusted(*AT(struct LossScale, state), rule, OVERFLOWED(overflow));
}

KERNEL accumulate(int count, int release, TENSOR(gradients), TENSOR(total)) {
  ITEM_BELOW(count);
  const float sum = AT(float, gradients)[item] + AT(float, total)[item];
  AT(float, total)[item] = release ? 0 : sum;
  if (release) AT(float, gradients)[item] = sum;
}
