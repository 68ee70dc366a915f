#pragma once

#include <memory>

namespace gl {

/// A value that its copies share until one of them is edited.
template <typename T>
class Shared {
 public:
  const T& operator*() const {
    static const T blank;
    return value_ ? *value_ : blank;
  }
  const T* operator->() const { return &**this; }

  T& edit() {
    if (value_.use_count() != 1) value_ = std::make_shared<T>(**this);
    return *value_;
  }

 private:
  std::shared_ptr<T> value_;
};

}  // namespace gl
