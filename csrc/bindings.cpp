// The quick way from Python into the dispatcher. It takes only plain tensors and built-in numbers,
// and hands every other call to torch.ops, which knows about subclasses, modes and symbols.
#include <ATen/PythonTorchFunctionTLS.h>
#include <pybind11/critical_section.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/pybind.h>

#include "ops/operators.h"

namespace trt_ops {
namespace {

namespace py = pybind11;

// `load` returns whether the object is plain, and never raises; `value` is then the argument.
template <class T>
struct Argument;

template <>
struct Argument<Tensor> {
  // Borrowed, since a second reference to a tensor also touches its Python object.
  struct Borrowed {
    Tensor* tensor;
    operator Tensor&() const { return *tensor; }
  } value;
  bool load(PyObject* object) {
    if (!THPVariable_CheckExact(object)) return false;
    value.tensor = const_cast<Tensor*>(&THPVariable_Unpack(object));
    return true;
  }
};

template <>
struct Argument<int64_t> {
  int64_t value;
  bool load(PyObject* object) {
    if (!PyLong_CheckExact(object)) return false;
    int overflow;
    value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0;
  }
};

template <>
struct Argument<SymInt> : Argument<int64_t> {};

template <>
struct Argument<bool> {
  bool value;
  bool load(PyObject* object) {
    value = object == Py_True;
    return PyBool_Check(object);
  }
};

// An int stays one in a Scalar.
template <class T>
struct NumberArgument {
  T value;
  bool load(PyObject* object) {
    if (Argument<int64_t> integer; integer.load(object)) {
      value = integer.value;
      return true;
    }
    if (!PyFloat_CheckExact(object)) return false;
    value = PyFloat_AS_DOUBLE(object);
    return true;
  }
};

template <>
struct Argument<double> : NumberArgument<double> {};

template <>
struct Argument<at::Scalar> : NumberArgument<at::Scalar> {};

template <>
struct Argument<at::ScalarType> {
  at::ScalarType value;
  bool load(PyObject* object) {
    if (!THPDtype_Check(object)) return false;
    value = reinterpret_cast<THPDtype*>(object)->scalar_type;
    return true;
  }
};

template <>
struct Argument<std::string_view> {
  std::string_view value;
  bool load(PyObject* object) {
    if (!PyUnicode_CheckExact(object) || !PyUnicode_IS_ASCII(object)) return false;
    value = {static_cast<char*>(PyUnicode_DATA(object)), size_t(PyUnicode_GET_LENGTH(object))};
    return true;
  }
};

template <class T>
struct Argument<c10::ArrayRef<T>> {
  c10::SmallVector<T, 8> value;
  bool load(PyObject* object) {
    if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return false;
    // The items are borrowed, and without a GIL another thread could change the list.
    const py::scoped_critical_section locked(object);
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      Argument<T> item;
      if (!item.load(PySequence_Fast_GET_ITEM(object, i))) return false;
      // The only lists of SymInt are slice bounds, which clamp anyway. Lower ones than this would
      // be boxed on the heap, and torch.jit.trace cannot record those.
      constexpr bool kBound = std::is_same_v<T, SymInt>;
      value.emplace_back(kBound ? std::max(item.value, SymInt::min_representable_int())
                                : item.value);
    }
    return true;
  }
};

template <class T>
struct Argument<std::optional<T>> {
  Argument<T> present;
  std::optional<T> value;
  bool load(PyObject* object) {
    if (object == Py_None) return true;
    if (!present.load(object)) return false;
    if constexpr (std::is_same_v<T, Tensor>) {
      value.emplace(*present.value.tensor);
    } else {
      value.emplace(present.value);
    }
    return true;
  }
};

template <>
struct Argument<at::OptionalIntArrayRef> : Argument<std::optional<at::IntArrayRef>> {};

// torch.ops takes NumPy's numbers for some parameters only, so they become Python's.
PyObject* call_through_torch_ops(const char* name, PyObject* const* objects, Py_ssize_t count) {
  const py::object numpy_number = py::module_::import("numpy").attr("generic");
  py::tuple arguments(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    const auto argument = py::reinterpret_borrow<py::object>(objects[i]);
    arguments[i] = py::isinstance(argument, numpy_number) ? argument.attr("item")() : argument;
  }
  const py::object op = py::module_::import("torch").attr("ops").attr("torch_trt_ops").attr(name);
  return PyObject_Call(op.ptr(), arguments.ptr(), nullptr);
}

PyObject* to_python(Tensor&& result) { return THPVariable_Wrap(std::move(result)); }

template <class... Tensors>
PyObject* to_python(std::tuple<Tensors...>&& results) {
  return py::cast(std::move(results)).release().ptr();
}

template <class Op, class Signature = typename Op::Signature>
struct Binding;

template <class Op, class Result, class... Args>
struct Binding<Op, Result(Args...)> {
  static PyObject* call(PyObject*, PyObject* const* objects, Py_ssize_t count) {
    HANDLE_TH_ERRORS
    const auto attempt = [&](auto... arguments) {
      PyObject* const* next = objects;
      if (count != sizeof...(Args) || at::impl::torch_function_mode_enabled() ||
          !(arguments.load(*next++) && ...)) {
        return call_through_torch_ops(Op::kName, objects, count);
      }
      return to_python([&]() -> std::decay_t<Result> {
        const py::gil_scoped_release unlocked;
        return handle<Op>().call(arguments.value...);
      }());
    };
    return attempt(Argument<std::decay_t<Args>>{}...);
    END_HANDLE_TH_ERRORS
  }
};

// METH_FASTCALL spares each call the tuple and vectors of `module.def`.
#define TRT_OPS_METHOD(Op, name, ...) \
  {name, reinterpret_cast<PyCFunction>(&Binding<Op>::call), METH_FASTCALL},
PyMethodDef methods[] = {TRT_OPS_FOR_EACH_OPERATOR(TRT_OPS_METHOD){}};
#undef TRT_OPS_METHOD

}  // namespace

PYBIND11_MODULE(_C, module, py::mod_gil_not_used()) {
  if (PyModule_AddFunctions(module.ptr(), methods) != 0) throw py::error_already_set();
}

}  // namespace trt_ops
