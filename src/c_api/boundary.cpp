#include "c_api/boundary.h"

#include "base/wording.h"

namespace graphmill::c_api {
namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

graphmill_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::io:
      return GRAPHMILL_IO;
    case ErrorKind::bad_model:
      return GRAPHMILL_BAD_MODEL;
    case ErrorKind::unsupported:
      return GRAPHMILL_UNSUPPORTED;
    case ErrorKind::bad_input:
      return GRAPHMILL_BAD_INPUT;
    case ErrorKind::limit:
      return GRAPHMILL_LIMIT;
    case ErrorKind::end_of_data:
      return GRAPHMILL_END_OF_DATA;
    case ErrorKind::cancelled:
      return GRAPHMILL_CANCELLED;
    case ErrorKind::internal:
      break;
  }
  return GRAPHMILL_INTERNAL;
}

}  // namespace

graphmill_status guarded(absl::FunctionRef<void()> action) noexcept {
  try {
    action();
    return GRAPHMILL_OK;
  } catch (const Error& error) {
    last_error() = wording_of(error).in_library;
    return status_of(error.kind());
  } catch (const std::bad_alloc&) {
    last_error() = "out of memory";
    return GRAPHMILL_LIMIT;
  } catch (const std::exception& error) {
    last_error() = error.what();
    return GRAPHMILL_INTERNAL;
  }
}

std::shared_ptr<void> own_user_data(void* user, void (*release)(void*)) {
  return {user, [release](void* data) {
            if (release != nullptr) release(data);
          }};
}

}  // namespace graphmill::c_api

const char* graphmill_last_error() {
  return graphmill::c_api::last_error().c_str();
}

const char* graphmill_version() {
  return GRAPHMILL_VERSION;
}
