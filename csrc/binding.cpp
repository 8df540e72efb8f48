// Reads the records of egat_kernels/backends/primitives.py by field name and hands them to a back end.
// Python has checked and allocated every tensor; nothing here knows PyTorch beyond a few of a tensor's attributes.
#include <pybind11/pybind11.h>

#include <vector>

#include "common/backend.h"

namespace py = pybind11;

namespace egat {
namespace {

// An interned name makes the attribute lookups of a call cost a few microseconds in all.
#define ATTR(object, name) \
  (object).attr([] { static const py::handle text = PyUnicode_InternFromString(#name); return text; }())
#define READ(name) read(ATTR(from, name), to.name)

void* address(py::handle tensor) { return reinterpret_cast<void*>(ATTR(tensor, data_ptr)().cast<uintptr_t>()); }
int32_t* indices(py::handle tensor) { return static_cast<int32_t*>(address(tensor)); }
int length(py::handle tensor) { return ATTR(tensor, numel)().cast<int>(); }

DType dtype_of(py::handle tensor) {
  static const py::handle torch = py::module_::import("torch").release();
  const py::object dtype = ATTR(tensor, dtype);
  if (dtype.is(ATTR(torch, float32))) return DType::f32;
  if (dtype.is(ATTR(torch, bfloat16))) return DType::bf16;
  if (dtype.is(ATTR(torch, float16))) return DType::f16;
  if (dtype.is(ATTR(torch, float64))) return DType::f64;
  throw py::type_error("no kernel for " + py::str(dtype).cast<std::string>());
}

template <class T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int> = 0>
void read(py::handle from, T& to) { to = static_cast<T>(from.cast<std::conditional_t<std::is_enum_v<T>, int, T>>()); }

void read(py::handle from, Index& to) { to.data = from.is_none() ? nullptr : indices(from); }

void read(py::handle from, Features& to) {
  if (from.is_none()) return;
  const py::tuple shape = ATTR(from, shape);
  to = {address(from), shape[0].cast<int64_t>(), ATTR(from, stride)(0).cast<int64_t>(),
        shape[1].cast<int>(), shape[2].cast<int>(), dtype_of(from)};
}

void read(py::handle from, Scalars& to) {
  if (from.is_none()) return;
  const py::tuple shape = ATTR(from, shape);
  to = {address(from), 1, shape[shape.size() - 1].cast<int>(), dtype_of(from)};
  for (size_t dim = 0; dim + 1 < shape.size(); ++dim) to.rows *= shape[dim].cast<int64_t>();
}

void read(py::handle from, Groups& to) {
  const py::object ptr = ATTR(from, ptr), arc = ATTR(from, arc);
  to = {indices(ATTR(from, key)), indices(ptr), indices(arc),
        length(ptr) - 1, length(arc), ATTR(from, longest).cast<int>()};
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
void read(py::handle from, Group& to) {
  READ(key), READ(ptr), READ(arc), READ(droppable);
  const py::object index = ATTR(from, index), other = ATTR(from, other);
  to.index = address(index);
  to.other = other.is_none() ? nullptr : address(other);
  to.wide = ATTR(index, itemsize).cast<int>() == 8;
  to.facts = static_cast<int64_t*>(address(ATTR(from, facts)));
  to.keys = length(ATTR(from, key));
  to.count = length(ATTR(from, ptr)) - 1;
  to.arcs = length(ATTR(from, arc));
}
#endif

template <class Call>
void call(py::handle record, int threads, int device, uintptr_t stream, py::handle allocate) {
  Call params{};
  read(record, params);
  std::vector<py::object> scratch;
  const Context context{threads, device, reinterpret_cast<void*>(stream), [&](size_t bytes) {
                          py::gil_scoped_acquire locked;
                          return address(scratch.emplace_back(allocate(bytes)));
                        }};
  py::gil_scoped_release unlocked;
  run(params, context);
}

}  // namespace

PYBIND11_MODULE(kernels, module) {
  module.attr("fingerprint") = EGAT_FINGERPRINT;
#define EGAT_DEFINE(Call) module.def(#Call, call<Call>);
  EGAT_PRIMITIVES(EGAT_DEFINE)
#ifdef EGAT_CUDA
  module.attr("architectures") = EGAT_CUDA;
  module.def("obstacle", obstacle);
  module.def("tune", tune, "Sets a tuning parameter and returns its previous value.");
#else
  EGAT_DEFINE(Group)
  module.def("prefer_huge_pages", prefer_huge_pages);
#endif
}

}  // namespace egat
