// Two GPUs, of which only the second counts energy. Each reading finds 3 J more.
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): NVML's names
extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  static unsigned long long counter = 0;
  *device = index == 1 ? &counter : nullptr;
  return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void* device, unsigned long long* millijoules) {
  constexpr int not_supported = 3;
  if (device == nullptr) return not_supported;
  *millijoules = *static_cast<unsigned long long*>(device) += 3000;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
