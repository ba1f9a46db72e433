// Modules. Only PTX loads: a program that has both is expected to fall back to it when its cubin is refused.
#include <cstring>
#include <fstream>
#include <iterator>

#include "driver/driver.h"

using namespace emulator;

namespace {

bool can_run(const Target& target, int capability) {
  if (target.suffix == 'a') return target.capability == capability;
  return target.capability <= capability && (target.suffix != 'f' || target.capability / 10 == capability / 10);
}

std::vector<const Variable*> device_variables(const ModuleSyntax& syntax) {
  std::vector<const Variable*> variables;
  const auto collect = [&](const std::vector<Variable>& from) {
    for (const Variable& variable : from) {
      if (variable.space == Space::global || variable.space == Space::constant) variables.push_back(&variable);
    }
  };
  collect(syntax.variables);
  for (const Function& function : syntax.functions) collect(function.variables);
  return variables;
}

void place_variables(Module& module, const ModuleSyntax& syntax) {
  const std::vector<const Variable*> variables = device_variables(syntax);
  GlobalMemory& memory = driver().memory;
  for (const Variable* variable : variables) {
    if (module.globals.count(variable->name))
      reject(CUDA_ERROR_INVALID_PTX, std::string(variable->name) + " is declared twice");
    Allocation& allocation = memory.add(std::make_unique<Allocation>(
        Allocation::device, std::max<uint64_t>(variable->bytes(), 1), module.context->ordinal));
    allocation.fill(allocation.base, allocation.size, 0);
    module.globals[variable->name] = allocation.base;
  }
  for (const Variable* variable : variables) {
    uint64_t address = module.globals[variable->name];
    const size_t bytes = bits_of(variable->type) / 8;
    for (const Argument& item : variable->initial) {
      const auto named = module.globals.find(item.text);
      const uint64_t bits = literal_bits(item, variable->type) + (named == module.globals.end() ? 0 : named->second);
      std::memcpy(memory.find(address)->data(address, bytes), &bits, bytes);
      address += bytes;
    }
  }
}

CUmodule load(const char* image) {
  Context& context = current_context();
  require(image);
  forbid_under_capture("loads a module");
  // Cubins and fat binaries, by their magic numbers. This is an expected answer, so nothing is printed.
  require(std::strncmp(image, "\177ELF", 4) != 0 && std::strncmp(image, "\x50\xED\x55\xBA", 4) != 0,
          CUDA_ERROR_NO_BINARY_FOR_GPU);
  const auto module = std::make_shared<Module>();
  module->context = &context;
  module->text = image;
  const ModuleSyntax syntax = parse_module(module->text);
  // PTX stands in for the cubin here, which any driver of its major version would load. CUDA 13 writes PTX 9.
  if (const int needed = syntax.version / 10 + 4; needed > driver().settings.driver_version / 1000) {
    reject(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, format("the module needs a driver for CUDA %d", needed));
  }
  const Card& card = card_of(context.ordinal);
  if (!can_run(syntax.target, card.capability)) {
    reject(CUDA_ERROR_NO_BINARY_FOR_GPU,
           format("%s cannot run PTX for sm_%d%c", card.id.c_str(), syntax.target.capability, syntax.target.suffix));
  }
  const CUmodule handle = driver().modules.add(module);
  try {
    place_variables(*module, syntax);
    for (const Function& entry : syntax.functions) {
      if (!entry.entry || entry.body.empty()) continue;
      const auto function =
          std::make_shared<LoadedFunction>(LoadedFunction{decode_kernel(syntax, entry, module->globals), module.get()});
      function->max_dynamic_shared = std::max((48 << 10) - int(function->kernel.static_shared_bytes), 0);
      module->functions.push_back(driver().functions.add(function));
    }
  } catch (...) {
    unload_module(handle);
    throw;
  }
  return handle;
}

}  // namespace

void emulator::unload_module(CUmodule handle) {
  Driver& state = driver();
  const std::shared_ptr<Module> module = state.modules.at(handle);
  module->loaded = false;
  for (const CUfunction function : module->functions) state.functions.remove(function);
  for (const auto& [name, address] : module->globals) state.memory.remove(address);
  state.modules.remove(handle);
}

EXPORT CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, [&] {
    require(module);
    *module = load(static_cast<const char*>(image));
  });
}

EXPORT CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return cuModuleLoadData(module, image);
}

EXPORT CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return call(__func__, [&] {
    require(module && path);
    std::ifstream file(path);
    require(file.is_open(), CUDA_ERROR_FILE_NOT_FOUND);
    *module = load(std::string(std::istreambuf_iterator<char>(file), {}).c_str());
  });
}

EXPORT CUresult cuModuleUnload(CUmodule handle) {
  return call(__func__, [&] {
    Context& context = *driver().modules.at(handle)->context;
    if (&context != &current_context()) reject(CUDA_ERROR_INVALID_CONTEXT, "the module's context is not current");
    forbid_under_capture("unloads a module");
    finish_all_work(context);
    unload_module(handle);
  });
}

EXPORT CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return call(__func__, [&] {
    require(function && name);
    for (const CUfunction candidate : driver().modules.at(handle)->functions) {
      if (driver().functions.at(candidate)->kernel.name != name) continue;
      *function = candidate;
      return;
    }
    reject(CUDA_ERROR_NOT_FOUND);
  });
}

EXPORT CUresult cuModuleGetGlobal_v2(CUdeviceptr* pointer, size_t* bytes, CUmodule handle, const char* name) {
  return call(__func__, [&] {
    require(name);
    const GlobalAddresses& globals = driver().modules.at(handle)->globals;
    require(globals.count(name), CUDA_ERROR_NOT_FOUND);
    if (pointer) *pointer = globals.at(name);
    if (bytes) *bytes = driver().memory.find(globals.at(name))->size;
  });
}
