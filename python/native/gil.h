// Taking and releasing the GIL, and calling Python. Once the interpreter is ending, Python ends a daemon
// thread that asks for the GIL by unwinding its stack, which would abort the process. Here the thread sleeps
// for good instead, as it does by itself from Python 3.14.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>

namespace graphmill::python {

namespace nb = nanobind;

[[noreturn]] inline void sleep_for_good() {
  while (true) pause();
}

// `action` calls Python's C interface, and has nothing to destroy.
template <typename Action>
auto unless_ending(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    sleep_for_good();
  }
}

class HeldGil {
 public:
  HeldGil() {
    if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) sleep_for_good();
    state_ = unless_ending([] { return PyGILState_Ensure(); });
  }
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    unless_ending([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

template <typename Action>
auto without_gil(const Action& action) {
  const ReleasedGil released;
  return action();
}

// Python code gives the GIL up now and then, and asks for it again.
template <typename... Arguments>
nb::object call(nb::handle function, Arguments&&... arguments) {
  const nb::tuple packed = nb::make_tuple(std::forward<Arguments>(arguments)...);
  PyObject* result = unless_ending([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// An object of Python's that may be copied and dropped without the GIL.
template <typename Object>
std::shared_ptr<const Object> shared(Object object) {
  return {new Object(std::move(object)), [](const Object* kept) {
            const HeldGil gil;
            delete kept;
          }};
}

// For Python to own. Its destructor joins threads, which may be waiting for the GIL in a custom op, and will
// never get it once the interpreter is ending.
template <typename Object>
std::shared_ptr<Object> owned_by_python(Object* object) {
  return {object, [](const Object* kept) {
            if (Py_IsInitialized() != 0) without_gil([&] { delete kept; });
          }};
}

}  // namespace graphmill::python
