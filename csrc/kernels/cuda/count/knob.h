#pragma once
#include <cstdlib>
inline long knob(const char* n, long d) {
  const char* v = getenv(n);
  return v ? atol(v) : d;
}
