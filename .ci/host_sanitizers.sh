# Prefixes for a command that builds the package under ASan and UBSan, and for one that loads it.

build_sanitized() {
  # The vptr check needs type information that libtorch does not export.
  local flags="-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
  # These drop no check, and compile the unrolled kernels in a third of the time.
  flags+=" --param=asan-instrumentation-with-call-threshold=0"
  flags+=" -fno-unswitch-loops -fno-peel-loops -fno-tree-pre -fno-gcse"
  CUDA_HOME=/nonexistent CFLAGS=$flags CXXFLAGS=$flags "$@"
}

run_sanitized() {
  LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 "$@"
}
