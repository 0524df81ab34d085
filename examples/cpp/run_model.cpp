// Runs a TorchScript file that uses torch_trt_ops, without Python. Given a tensor from
// `torch.save`, it times the model on that. Otherwise it prints the result for a small input.
#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/arange.h>
#include <dlfcn.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <chrono>
#include <fstream>
#include <iostream>

at::Tensor read_tensor(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return torch::jit::pickle_load({std::istreambuf_iterator<char>(file), {}}).toTensor();
}

double microseconds_per_call(torch::jit::Module& model, const at::Tensor& input, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) model.forward({input});
  if (input.is_cuda()) at::accelerator::synchronizeDevice(input.get_device());
  const auto time = std::chrono::steady_clock::now() - start;
  return std::chrono::duration<double, std::micro>(time).count() / calls;
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: run_model OPERATOR_LIBRARY MODEL_FILE cpu|cuda [INPUT_FILE]\n";
    return 2;
  }
  // Loading the library registers its operators.
  if (dlopen(argv[1], RTLD_NOW) == nullptr) {
    std::cerr << dlerror() << '\n';
    return 1;
  }
  const c10::Device device(argv[3]);
  const c10::InferenceMode inference;
  torch::jit::Module model = torch::jit::load(argv[2], device);
  if (argc == 5) {
    const at::Tensor input = read_tensor(argv[4]).to(device);
    microseconds_per_call(model, input, 5);  // TorchScript optimises during its first calls
    std::cout << microseconds_per_call(model, input, 20) << " us per call\n";
    return 0;
  }
  const at::Tensor input = at::arange(-6, 6, at::dtype(at::kFloat).device(device)).view({1, 3, 4});
  const at::Tensor output = model.forward({input}).toTensor().flatten();
  for (int64_t i = 0; i < output.numel(); ++i) std::cout << output[i].item<double>() << '\n';
}
