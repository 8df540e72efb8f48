// What Python asks the module before it runs anything.
#include <map>

#include "launch.cuh"

namespace egat {

Tuning tuning;

namespace {
__global__ void probe_kernel() {}
}  // namespace

std::string obstacle(int device) {
  try {
    const OnDevice guard(device);
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, probe_kernel));  // fails if the driver or the card does not fit the build
    return "";
  } catch (const std::runtime_error& error) {
    cudaGetLastError();
    return error.what();
  }
}

int tune(const std::string& name, int value) {
  struct Range {
    int Tuning::*field;
    int least, most;
  };
  static const std::map<std::string, Range> ranges = {
      {"gather_tile", {&Tuning::gather_tile, 4, 4096}}, {"group_lanes", {&Tuning::group_lanes, 1, kWarp}},
      {"long_group", {&Tuning::long_group, 4, 4096}},   {"sort_run", {&Tuning::sort_run, 2, 1024}},
      {"sort_fan", {&Tuning::sort_fan, 2, 64}},         {"dots_parts", {&Tuning::dots_parts, 1, 1 << 16}},
  };
  const auto found = ranges.find(name);
  if (found == ranges.end()) throw std::invalid_argument("no tuning parameter is called " + name);
  const Range& range = found->second;
  if (value < range.least || value > range.most || (value & (value - 1)))
    throw std::invalid_argument(name + " must be a power of two from " + std::to_string(range.least) + " to " +
                                std::to_string(range.most));
  return std::exchange(tuning.*range.field, value);
}

}  // namespace egat
