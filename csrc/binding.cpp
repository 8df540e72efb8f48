// The module's functions: each reads a record of egat_kernels/backends/passes.py and hands it to a back end.
// Python has checked and allocated every tensor.
#include <pybind11/pybind11.h>

#include <memory>
#include <vector>

#include "common/backend.h"
#include "records.h"

namespace py = pybind11;

namespace egat {
namespace {

// A call's context, from NativeBackend.context(). It owns the call's scratch memory.
class Call {
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(char* piece) const { ::operator delete[](piece, kAlignment); }
  };
  py::object allocate_;
  std::vector<py::object> tensors_;
  std::vector<std::unique_ptr<char[], Free>> pieces_;
  Context context_;

  void* scratch(size_t bytes) {
#ifndef EGAT_CUDA
    // A small piece is not worth the trip to PyTorch.
    if (bytes <= 32768) return pieces_.emplace_back(new (kAlignment) char[bytes]).get();
#endif
    py::gil_scoped_acquire locked;
    return TensorView(tensors_.emplace_back(allocate_(bytes))).data();
  }

 public:
  explicit Call(const py::tuple& context)
      : allocate_(context[3]),
        context_{context[0].cast<int>(), context[1].cast<int>(), reinterpret_cast<void*>(context[2].cast<uintptr_t>()),
                 [this](size_t bytes) { return scratch(bytes); }} {}

  template <class Fn>
  auto run(Fn&& fn) {
    py::gil_scoped_release unlocked;
    return fn(context_);
  }
};

template <class Params, void (*Pass)(const Params&, const Context&)>
void call(py::handle record, const py::tuple& where) {
  const auto params = read_record<Params>(record);
  Call(where).run([&](const Context& context) { Pass(params, context); });
}

template <class Params, void (*Pass)(const Params&, const Context&)>
void call_after_scores(py::handle record, const py::tuple& where) {
  const auto params = read_record<Params>(record);
  const auto projections = read_record<Few<Projection>>(ATTR(record, projections), params.heads);
  Call(where).run([&](const Context& context) { scores_forward(projections, context), Pass(params, context); });
}

template <class Params, void (*Pass)(const Params&, const Context&)>
void call_before_scores(py::handle record, const py::tuple& where) {
  const auto params = read_record<Params>(record);
  const auto projections = read_record<Few<ProjectionGrad>>(ATTR(record, projections), params.forward.heads);
  Call(where).run([&](const Context& context) { Pass(params, context), scores_backward(projections, context); });
}

#ifndef EGAT_CUDA
py::tuple call_plan(py::handle record, const py::tuple& where) {
  const auto params = read_record<Plan>(record);
  const PlanStats stats = Call(where).run([&](const Context& context) { return plan(params, context); });
  py::list max_degrees;
  for (const int degree : stats.max_degrees) max_degrees.append(degree);
  return py::make_tuple(stats.valid, stats.has_loops, max_degrees);
}
#endif

}  // namespace

PYBIND11_MODULE(kernels, module) {
  TensorView::connect();
  module.attr("fingerprint") = EGAT_FINGERPRINT;
  module.def("node_attention_forward", call_after_scores<NodeAttention, node_attention_forward>);
  module.def("node_attention_backward", call_before_scores<NodeAttentionGrad, node_attention_backward>);
  module.def("line_attention_forward", call_after_scores<LineAttention, line_attention_forward>);
  module.def("line_attention_backward", call_before_scores<LineAttentionGrad, line_attention_backward>);
  module.def("aggregate_forward", call<Aggregate, aggregate_forward>);
  module.def("aggregate_backward", call<AggregateGrad, aggregate_backward>);
  module.def("activate_forward", call<Activate, activate_forward>);
  module.def("activate_backward", call<ActivateGrad, activate_backward>);
#ifdef EGAT_CUDA
  module.attr("architectures") = EGAT_CUDA;
  module.def("plan_keys", call<PlanSort, plan_keys>);
  module.def("plan_rows", call<PlanSort, plan_rows>);
  module.def("why_unavailable", why_unavailable);
  module.def("tune", tune, "Sets a tuning value and returns the one before.");
#else
  module.def("plan", call_plan);
  module.def("plan_pairs", call<PlanPairs, plan_pairs>);
  module.def("degree_weights", call<DegreeWeights, degree_weights>);
  module.def("unsorted_gcn", call<UnsortedGcn, unsorted_gcn>);
  module.def("prefer_huge_pages", prefer_huge_pages);
#endif
}

}  // namespace egat
