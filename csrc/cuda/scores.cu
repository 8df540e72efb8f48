// Reduces features to scores, one per attention vector and head, and back. One launch serves all of a pass's matrices.
#include "spmm.cuh"

namespace egat {
namespace {

constexpr int kMaxVectors = 3;
constexpr int kTeamRows = 4;     // In the forward pass, a team uses an attention vector for this many rows.
constexpr int kMinPartRows = 8;  // In the backward pass, a partial sum covers at least this many.

// Each job takes a range of the grid's blocks.
template <class Job>
struct Jobs {
  Job first, second, third;
  int64_t ends[3];

  // Calls fn(job, this thread's index within it).
  template <class Fn>
  __device__ __forceinline__ void run(Fn fn) const {
    const int64_t index = thread_index();
    const Job job = index < ends[0] ? first : index < ends[1] ? second : third;
    fn(job, index - (index < ends[0] ? 0 : index < ends[1] ? ends[0] : ends[1]));
  }
};

// Launches `kernel` with threads(job) threads for each job.
template <class Job, class Threads>
void launch_jobs(const Context& context, const Few<Job>& list, Threads threads, void (*kernel)(Jobs<Job>)) {
  Jobs<Job> jobs{list.items[0], list.items[1], list.items[2]};
  int64_t end = 0;
  for (int i = 0; i < list.kCapacity; ++i)
    jobs.ends[i] = end += i < list.size ? ceil_div<int64_t>(threads(list.items[i]), kRowThreads) * kRowThreads : 0;
  launch(context, end, kRowThreads, kernel, jobs);
}

struct ForwardJob {
  Projection p;
  Layout layout{0, 1, 1};
};

// A team takes one head of a few rows.
template <class T, int V>
__global__ void __launch_bounds__(kRowThreads, 4) scores_kernel(const Jobs<ForwardJob> jobs) {
  jobs.run([](const ForwardJob& job, int64_t index) {
    const Projection& p = job.p;
    const Lanes lanes(job.layout.lanes);
    const Quotient task(lanes.number(index), p.features.heads);
    const int64_t first = task.whole * kTeamRows, count = p.features.rows - first;
    if (count <= 0) return;
    float sums[kMaxVectors][kTeamRows] = {};
    for (int panel = 0; panel < job.layout.panels; ++panel) {
      const Place<kRowChannels, V> place(job.layout, task.rest, panel, lanes.rank);
      Fragment<kRowChannels> rows[kTeamRows];
#pragma unroll
      for (int i = 0; i < kTeamRows; ++i) rows[i] = place.load(p.features.row<T>(first + i), i < count);
#pragma unroll
      for (int k = 0; k < kMaxVectors; ++k) {
        const auto att = place.load(p.att.row<float>(k), k < p.att.rows);
#pragma unroll
        for (int i = 0; i < kTeamRows; ++i) sums[k][i] += rows[i].dot(att);
      }
    }
#pragma unroll
    for (int entry = 0; entry < kMaxVectors * kTeamRows; ++entry) {
      const int k = entry / kTeamRows, i = entry % kTeamRows;
      if (k >= p.att.rows || i >= count) continue;
      const float score = lanes.sum(sums[k][i]);
      if (lanes.rank == 0) p.scores.store(k * p.features.rows + first + i, task.rest, score);
    }
  });
}

struct BackwardJob {
  ProjectionGrad p;
  float* partial;  // [parts, vectors, heads * width]: sums for the gradient of att
  int parts;

  EGAT_FN int64_t size() const { return p.att.rows * p.features.row_size(); }
};

// A thread takes V channels through one part of the rows.
template <class T, int V>
__global__ void __launch_bounds__(kRowThreads, 4) scores_backward_kernel(const Jobs<BackwardJob> jobs) {
  jobs.run([](const BackwardJob& job, int64_t index) {
    const ProjectionGrad& p = job.p;
    const Quotient task(index, p.features.row_size() / V);
    if (task.whole >= job.parts) return;
    const int channel = task.rest * V, head = channel / p.features.width;
    const int64_t rows = p.features.rows;
    Pack<float, V> att[kMaxVectors], grad_att[kMaxVectors] = {};
#pragma unroll
    for (int k = 0; k < kMaxVectors; ++k)
      att[k] =
          k < p.att.rows ? *reinterpret_cast<const Pack<float, V>*>(p.att.row<float>(k) + channel) : Pack<float, V>{};

    for (int64_t row = task.whole; row < rows; row += job.parts) {
      const auto x = Pack<T, V>::load(p.features.row<T>(row) + channel);
      const auto old = p.accumulate ? Pack<T, V>::load(p.grad_features.row<T>(row) + channel) : Pack<T, V>{};
      const auto products = p.grad_products ? Pack<T, V>::load(p.grad_products.row<T>(row) + channel) : Pack<T, V>{};
      float grad_x[V];
#pragma unroll
      for (int i = 0; i < V; ++i) grad_x[i] = float(old.channel[i]);
#pragma unroll
      for (int k = 0; k < kMaxVectors; ++k) {
        if (k >= p.att.rows) break;
        const float grad_score = p.grad_scores.load_or_zero<float>(k * rows + row, head);
#pragma unroll
        for (int i = 0; i < V; ++i) {
          const float grad = grad_score + float(products.channel[i]);  // One of the two is absent.
          grad_x[i] += grad * att[k].channel[i];
          grad_att[k].channel[i] += grad * float(x.channel[i]);
        }
      }
      Pack<T, V>::store(p.grad_features.row<T>(row) + channel, grad_x);
    }
#pragma unroll
    for (int k = 0; k < kMaxVectors; ++k)
      if (k < p.att.rows)
        Pack<float, V>::store(job.partial + task.whole * job.size() + k * p.features.row_size() + channel,
                              grad_att[k].channel);
  });
}

// A warp adds up one entry's partial sums.
__global__ void __launch_bounds__(kRowThreads, 4) grad_att_kernel(const Jobs<BackwardJob> jobs) {
  jobs.run([](const BackwardJob& job, int64_t index) {
    const Lanes warp(kWarp);
    const int64_t entry = warp.number(index);
    if (entry >= job.size()) return;
    float sum = 0;
    for (int part = warp.rank; part < job.parts; part += kWarp) sum += job.partial[part * job.size() + entry];
    sum = warp.sum(sum);
    if (warp.rank == 0) job.p.grad_att.row<float>(0)[entry] = sum;
  });
}

}  // namespace

void scores_forward(const Few<Projection>& projections, const Context& context) {
  if (!projections.size) return;
  Few<ForwardJob> jobs{};
  for (const Projection& p : projections) jobs.push_back({p, row_layout(p.features)});
  const auto threads = [](const ForwardJob& job) {
    return ceil_div(job.p.features.rows, kTeamRows) * job.p.features.heads * job.layout.lanes;
  };
  const auto& [a, b, c] = projections.items;
  with_vector({a.features, a.att, b.features, b.att, c.features, c.att},
              [&](auto type, auto vector) { launch_jobs(context, jobs, threads, EGAT_INSTANCE(scores_kernel)); });
}

void scores_backward(const Few<ProjectionGrad>& projections, const Context& context) {
  if (!projections.size) return;
  Few<BackwardJob> jobs{};
  for (const ProjectionGrad& p : projections) {
    BackwardJob job{p, nullptr, int(std::min<int64_t>(ceil_div(p.features.rows, kMinPartRows), tuning.score_parts))};
    job.partial = context.scratch<float>(job.parts * job.size());
    jobs.push_back(job);
  }
  // The gradients are fresh buffers of their features' shape, so they allow any vector that the features do.
  const auto& [a, b, c] = projections.items;
  with_vector({a.features, a.att, b.features, b.att, c.features, c.att}, [&](auto type, auto vector) {
    const auto threads = [&](const BackwardJob& job) { return job.parts * job.p.features.row_size() / vector; };
    launch_jobs(context, jobs, threads, EGAT_INSTANCE(scores_backward_kernel));
  });
  launch_jobs(context, jobs, [](const BackwardJob& job) { return job.size() * kWarp; }, grad_att_kernel);
}

}  // namespace egat
