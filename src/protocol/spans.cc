#include "protocol/spans.h"

#include <algorithm>

namespace gl::protocol {
namespace {

/// About a hundredth of the narrowest view that has both this moment and the present.
Duration finest_at(Duration moment, Duration now) {
  return std::max<Duration>(std::chrono::abs(moment - now) / 100, std::chrono::seconds(1));
}

bool belong_together(const Span& earlier, const Span& next, Duration now) {
  const Duration finest = finest_at(next.from, now);
  if (earlier.kind != next.kind || next.from - *earlier.to > finest) return false;
  if (next.sweep && earlier.sweep == next.sweep) return true;
  const bool is_mixed = !earlier.job && !earlier.sweep;
  return *next.to - next.from < finest && (is_mixed || *earlier.to - earlier.from < finest);
}

}  // namespace

void append_merged(Spans& spans, const Span& next, Duration now) {
  // Jobs that share a GPU run side by side, so the latest need not be the one that this follows.
  const size_t reach = std::min<size_t>(next.shared ? 16 : 1, spans.size());
  for (size_t back = 1; back <= reach; ++back) {
    Span& span = spans[spans.size() - back];
    if (!belong_together(span, next, now)) {
      if (span.shared) continue;
      break;
    }
    span.from = std::min(span.from, next.from);
    span.to = std::max(span.to, next.to);
    span.jobs += next.jobs;
    span.shared = span.shared && next.shared;
    span.preemptible = span.preemptible && next.preemptible;
    span.no_limit = span.no_limit || next.no_limit;
    if (span.job != next.job) span.job.reset();
    if (span.sweep != next.sweep) span.sweep.reset();
    if (span.uid != next.uid) span.uid.reset();
    return;
  }
  spans.push_back(next);
}

}  // namespace gl::protocol
