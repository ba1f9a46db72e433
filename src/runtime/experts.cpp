// One call of an expert layer: sort, the gated GEMM, the second GEMM, and the weighted sum.
#include "model/experts.hpp"

#include "catalog/routing.hpp"
#include "runtime/context_state.hpp"

namespace gemmtune::runtime {
namespace {

struct BoundGemm {
  Call call;
  Problem key;
  const ChosenPlan* chosen = nullptr;
};

BoundGemm bind_gemm(const Context& context, const gemmtune_problem& problem, const gemmtune_operands& operands) {
  const Request request = make_request(problem);
  const Call call = bind(request, operands);
  return {call, context.keyed(aligned_as(request.problem, call))};
}

kernel::RoutingArguments routing_arguments(const ExpertsLayer& layer, const gemmtune_experts_operands& operands) {
  const gemmtune_experts_layer& given = layer.given;
  const auto scratch = reinterpret_cast<Address>(operands.scratch), y = reinterpret_cast<Address>(operands.y);
  return {.job = kernel::sort_by_expert,
          .tokens = static_cast<int>(given.tokens),
          .topk = given.topk,
          .experts = given.experts,
          .hidden = static_cast<int>(given.hidden),
          .id_bytes = static_cast<int>(given.id_bytes),
          .f32_weights = given.type_topk_weights == GEMMTUNE_TYPE_F32,
          .whole_vectors = (y | (given.hidden | given.ldy) * bytes(Type(given.type))) % max_alignment == 0,
          .ids = reinterpret_cast<Address>(operands.topk_ids),
          .weights = reinterpret_cast<Address>(operands.topk_weights),
          .offsets = scratch + layer.offsets,
          .token_of_row = scratch + layer.token_of_row,
          .row_of_pick = scratch + layer.row_of_pick,
          .rows = scratch + layer.result_rows,
          .y = {y, given.ldy}};
}

}  // namespace

bool Context::experts(const gemmtune_experts_layer& given, const gemmtune_experts_operands& operands, CUstream stream,
                      bool may_decline) {
  State& state = *state_;
  const ExpertsLayer layer = make_experts_layer(given);
  if (layer.empty()) return true;
  check_experts_operands(layer, operands);
  BoundGemm gemms[] = {bind_gemm(*this, layer.up, up_operands(layer, operands)),
                       bind_gemm(*this, layer.down, down_operands(layer, operands))};
  if (state.named_device) require_gpu();
  const CUcontext context = cuda_context(stream, reinterpret_cast<Address>(operands.y));
  const gpu::ContextScope scope(context);
  Engine& engine = state.engine(context);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  gpu::driver().stream_is_capturing(stream, &status);
  const Occasion occasion{
      status != CU_STREAM_CAPTURE_STATUS_NONE, stream,
      may_decline && never_waits(state.shared.settings.on_miss) ? Declines::misses : Declines::nothing};

  // Both kernels are chosen before anything is enqueued, since either choice may fail or decline.
  bool declines = false;
  for (BoundGemm& gemm : gemms) {
    if (state.recorder.enabled()) state.recorder.count(gemm.key);
    gemm.chosen = &engine.plan_for(wanted_by(gemm.key, gemm.call), occasion);
    if (gemm.chosen->miss != nullptr) ++gemm.chosen->miss->calls;
    declines |= is_declined(*gemm.chosen, occasion.declines);
  }
  if (declines) {
    ++state.declined;
    return false;
  }

  kernel::RoutingArguments arguments = routing_arguments(layer, operands);
  const auto route = [&](kernel::RoutingJob job) {
    arguments.job = job;
    Binding binding;
    binding.set(arguments);
    const int64_t blocks = catalog::routing_blocks(engine.loader().device(), arguments, Type(given.type));
    gemms[0].chosen->routing(binding, blocks, stream);
  };
  route(kernel::sort_by_expert);
  for (const BoundGemm& gemm : gemms) {
    gemm.chosen->plan.launch(gemm.call, stream);
    ++(gemm.chosen->stands_in ? state.stood_in : state.other_launches);
  }
  route(kernel::add_up_rows);
  return true;
}

}  // namespace gemmtune::runtime
