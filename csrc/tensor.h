// A tensor's address, shape and type, through DLPack's exchange table. Asking Python for them instead would take longer
// than a small graph's kernels. The structs hold the leading fields of DLPack 1.x's DLTensor and DLPackExchangeAPI.
#pragma once

#include <pybind11/pybind11.h>

#include "common/operands.h"

namespace egat {

class TensorView {
  enum Code : uint8_t { kFloat = 2, kBFloat = 4 };
  struct Fields {
    char* data;
    int32_t device_type, device_index, dims;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
  };
  struct Exchange {
    uint32_t major, minor;
    void *previous, *allocate, *export_owned, *import_owned;
    int (*describe)(void* tensor, Fields* out);
  };
  static inline PyTypeObject* type_;
  static inline const Exchange* exchange_;
  Fields fields_;

 public:
  // Call once, when the module loads.
  static void connect() {
    const pybind11::handle type = pybind11::object(pybind11::module_::import("torch").attr("Tensor")).release();
    type_ = reinterpret_cast<PyTypeObject*>(type.ptr());
    exchange_ = type.attr("__dlpack_c_exchange_api__").cast<pybind11::capsule>().get_pointer<Exchange>();
    if (exchange_->major != 1 || !exchange_->describe) throw pybind11::import_error("this PyTorch has no DLPack 1.x");
  }

  explicit TensorView(pybind11::handle tensor) {
    if (!PyObject_TypeCheck(tensor.ptr(), type_)) throw pybind11::type_error("a kernel's operand is not a tensor");
    if (exchange_->describe(tensor.ptr(), &fields_)) throw pybind11::error_already_set();
  }

  int dims() const { return fields_.dims; }
  int bits() const { return fields_.bits; }
  int64_t size(int dim) const { return fields_.shape[dim]; }
  int64_t stride(int dim) const { return fields_.strides[dim]; }
  // The product of the first `count` sizes.
  int64_t leading(int count) const { return count ? leading(count - 1) * size(count - 1) : 1; }

  // Null for an empty tensor.
  template <class T = void>
  T* data() const {
    return leading(dims()) ? reinterpret_cast<T*>(fields_.data + fields_.byte_offset) : nullptr;
  }

  DType dtype() const {
    if (fields_.code == kBFloat) return DType::bf16;
    if (fields_.code != kFloat) throw pybind11::type_error("a kernel's operand is not of a floating-point type");
    return bits() == 64 ? DType::f64 : bits() == 32 ? DType::f32 : DType::f16;
  }
};

}  // namespace egat
