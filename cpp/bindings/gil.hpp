// Long work runs without the GIL, and stops when a signal handler raises, as Ctrl-C's does.
#pragma once

#include <pybind11/pybind11.h>

#include <exception>

#include "threads/interrupt.hpp"

namespace echocast {

// Python before 3.14 ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which would release Python objects without the GIL. The thread sleeps here instead.
inline void take_gil(PyThreadState* thread) {
  struct Guard {
    bool unwinding = true;
    ~Guard() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(thread);
  guard.unwinding = false;
}

template <class Work>
void without_gil(const Work& work) {
  PyThreadState* thread = nullptr;
  Interrupt interrupt([&thread] {
    take_gil(thread);
    const bool raised = PyErr_CheckSignals() != 0;
    thread = PyEval_SaveThread();
    return raised;
  });
  std::exception_ptr failure;
  thread = PyEval_SaveThread();
  try {
    work(interrupt);
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil(thread);
  if (interrupt.stopped()) throw pybind11::error_already_set();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace echocast
