// Reads the records of egat_kernels/backends/primitives.py by field name and hands them to a back end.
// Python has checked and allocated every tensor.
#include <pybind11/pybind11.h>

#include <memory>
#include <vector>

#include "common/backend.h"
#include "tensor.h"
#ifndef EGAT_CUDA
#include "cpu/cpu_only.h"
#endif

namespace py = pybind11;

namespace egat {
namespace {

py::object attribute(py::handle object, py::handle name) { return object.attr(name); }
#define ATTR(object, name) \
  attribute(object, [] { static const py::handle text = PyUnicode_InternFromString(#name); return text; }())
#define READ(name) read(ATTR(from, name), to.name)

template <class T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int> = 0>
void read(py::handle from, T& to) { to = static_cast<T>(from.cast<std::conditional_t<std::is_enum_v<T>, int, T>>()); }

void read(py::handle from, Index& to) { to.data = from.is_none() ? nullptr : TensorView(from).data<int32_t>(); }

void read(py::handle from, Features& to) {
  if (from.is_none()) return;
  const TensorView tensor(from);
  const int64_t rows = tensor.size(0), heads = tensor.dims() > 2 ? tensor.size(1) : 1, width = tensor.size(tensor.dims() - 1);
  // A contiguous tensor of one row may have any stride.
  to = {tensor.data(), rows, rows > 1 ? tensor.stride(0) : heads * width, int(heads), int(width), tensor.dtype()};
}

void read(py::handle from, Scalars& to) {
  if (from.is_none()) return;
  const TensorView tensor(from);
  to = {tensor.data(), tensor.leading(tensor.dims() - 1), int(tensor.size(tensor.dims() - 1)), tensor.dtype()};
}

void read(py::handle from, Groups& to) {
  const TensorView key(ATTR(from, key)), ptr(ATTR(from, ptr)), arc(ATTR(from, arc)), facts(ATTR(from, facts));
  to = {key.data<int32_t>(), ptr.data<int32_t>(), arc.data<int32_t>(),
        int(ptr.size(0)) - 1, int(arc.size(0)), *facts.data<int32_t>()};
}

void read(py::handle from, Logits& to) {
  READ(rows), READ(neighbour), READ(arc_index), READ(row_score), READ(neighbour_score), READ(arc_score);
  READ(loops), READ(rule), READ(fill), READ(slope);
}

void read(py::handle from, Line& to) { READ(src), READ(dst), READ(feature), READ(edges), READ(slope); }

void read(py::handle from, HeadDots& to) { READ(x), READ(att), READ(out); }

void read(py::handle from, HeadDotsBackward& to) {
  READ(x), READ(att), READ(grad), READ(grad_x), READ(grad_att), READ(accumulate);
}

void read(py::handle from, Gather& to) {
  READ(rows), READ(loops), READ(x), READ(index), READ(weight), READ(out), READ(y), READ(dots), READ(accumulate);
  READ(gated), READ(z), READ(z_index), READ(att), READ(slope);
}

void read(py::handle from, Softmax& to) { READ(logits), READ(weight), READ(edge_weight); }

void read(py::handle from, SoftmaxBackward& to) {
  READ(logits), READ(weight), READ(grad_weight), READ(grad_edge_weight);
  READ(grad_logit), READ(grad_row_score), READ(grad_arc_score);
}

void read(py::handle from, TopKeys& to) { READ(line), READ(key_score), READ(top); }

void read(py::handle from, LineFactors& to) {
  READ(line), READ(query_score), READ(key_score), READ(via_score), READ(top);
  READ(position), READ(factor), READ(peak), READ(own), READ(own_rate);
}

void read(py::handle from, LineSort& to) { READ(line), READ(position), READ(order); }

void read(py::handle from, LineMerge& to) {
  READ(line), READ(query_score), READ(key_score), READ(via_score), READ(mean_via), READ(peak), READ(own);
  READ(factor), READ(mass), READ(own_rate), READ(keep), READ(self_rate);
}

void read(py::handle from, LineMergeBackward& to) {
  READ(line), READ(probe), READ(self_dot), READ(mass), READ(own_rate), READ(keep), READ(self_rate);
  READ(delta), READ(grad_query), READ(grad_key), READ(grad_via_src), READ(grad_via_dst);
}

void read(py::handle from, Sweep& to) {
  READ(line), READ(mode), READ(order), READ(factor), READ(side), READ(accumulate), READ(values), READ(grad);
  READ(keep), READ(delta), READ(out), READ(pair), READ(self_dot), READ(grad_key);
}

#ifndef EGAT_CUDA
void read(py::handle from, RawIndex& to) {
  const TensorView tensor(from);
  to = {tensor.data(), tensor.leading(tensor.dims()), tensor.bits() == 64};
}

void read(py::handle from, NewGroups& to) {
  read(from, static_cast<Groups&>(to));
  to.facts = TensorView(ATTR(from, facts)).data<int32_t>();
  to.keys = TensorView(ATTR(from, key)).size(0);
}

void read(py::handle from, Group& to) { READ(index), READ(out); }

void read(py::handle from, GroupEdges& to) { READ(edge_index), READ(src), READ(dst), READ(edge); }

void read(py::handle from, GroupPairs& to) {
  READ(receivers), READ(relations), READ(by_pair), READ(by_receiver), READ(offsets);
}

void read(py::handle from, DegreeWeights& to) {
  READ(senders), READ(receivers), READ(looped), READ(has_loops), READ(symmetric), READ(out);
}

void read(py::handle from, UnsortedGcn& to) {
  READ(edge_index), READ(x), READ(bias), READ(out), READ(looped), READ(reversed), READ(transposed);
}
#endif

// A call's scratch memory. It comes from PyTorch, but for the CPU's small pieces, which are not worth the trip.
class Scratch {
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(char* piece) const { ::operator delete[](piece, kAlignment); }
  };
  py::handle allocate_;
  std::vector<py::object> tensors_;
  std::vector<std::unique_ptr<char[], Free>> pieces_;

 public:
  explicit Scratch(py::handle allocate) : allocate_(allocate) {}

  void* take(size_t bytes) {
#ifndef EGAT_CUDA
    // Filled with NaNs, so that reading too early shows.
    if (bytes <= 32768) return memset(pieces_.emplace_back(new (kAlignment) char[bytes]).get(), 0xff, bytes);
#endif
    py::gil_scoped_acquire locked;
    return TensorView(tensors_.emplace_back(allocate_(bytes))).data();
  }
};

template <class Call>
void call(py::handle record, int threads, int device, uintptr_t stream, py::handle allocate) {
  Call params{};
  read(record, params);
  Scratch scratch(allocate);
  const Context context{threads, device, reinterpret_cast<void*>(stream), [&](size_t bytes) { return scratch.take(bytes); }};
  py::gil_scoped_release unlocked;
  run(params, context);
}

}  // namespace

PYBIND11_MODULE(kernels, module) {
  TensorView::connect();
  module.attr("fingerprint") = EGAT_FINGERPRINT;
#define EGAT_DEFINE(Call) module.def(#Call, call<Call>);
  EGAT_PRIMITIVES(EGAT_DEFINE)
#ifdef EGAT_CUDA
  module.attr("architectures") = EGAT_CUDA;
  module.def("obstacle", obstacle);
  module.def("tune", tune, "Sets a tuning parameter and returns its previous value.");
#else
  EGAT_CPU_ONLY(EGAT_DEFINE)
  module.def("prefer_huge_pages", prefer_huge_pages);
#endif
}

}  // namespace egat
