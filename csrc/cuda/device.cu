// What Python asks the module before it runs anything.
#include <map>
#include <utility>

#include "launch.cuh"

namespace egat {

Tuning tuning;

namespace {
__global__ void empty_kernel() {}
}  // namespace

std::string why_unavailable(int device) {
  try {
    const OnDevice guard(device);
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes,
                                empty_kernel));  // This fails if the driver or the card does not fit the build.
    return "";
  } catch (const std::runtime_error& error) {
    cudaGetLastError();
    return error.what();
  }
}

int tune(const std::string& name, int value) {
  struct Setting {
    int Tuning::* field;
    int least, most, step;
  };
  static const std::map<std::string, Setting> settings = {
      {"hub_degree", {&Tuning::hub_degree, 4, 1 << 30, 1}},
      {"sum_chunk", {&Tuning::sum_chunk, 1, 4096, 1}},
      {"sweep_chunk", {&Tuning::sweep_chunk, 2, 4096, 1}},
      {"tile_threads", {&Tuning::tile_threads, kWarp, kMaxTileThreads, kWarp}},
      {"sort_run", {&Tuning::sort_run, 2, 1024, 1}},
      {"sort_fan", {&Tuning::sort_fan, 2, 64, 1}},
      {"score_parts", {&Tuning::score_parts, 1, 1 << 16, 1}},
  };
  const auto found = settings.find(name);
  if (found == settings.end()) throw std::invalid_argument("no tuning value is called " + name);
  const auto [field, least, most, step] = found->second;
  if (value < least || value > most || value % step)
    throw std::invalid_argument(name + " must run from " + std::to_string(least) + " to " + std::to_string(most) +
                                " in steps of " + std::to_string(step));
  return std::exchange(tuning.*field, value);
}

}  // namespace egat
