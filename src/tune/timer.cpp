#include "tune/timer.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"

namespace gemmtune::tune {
namespace {

// Events resolve about 0.5 us, so a sample this long is good to 0.2%.
constexpr double least_sample_us = 300;
constexpr int64_t most_launches = 128;
// Past this, the host's delay between the first event and the launch no longer matters.
constexpr double long_launch_us = 2000;

}  // namespace

Timer::Timer(Scratch& scratch, std::vector<plan::Plan> plans)
    : scratch_(scratch),
      start_(gpu::make_event()),
      stop_(gpu::make_event()),
      floor_us_(impossible_below_us(scratch.device(), scratch.problem())) {
  for (plan::Plan& plan : plans) contestants_.push_back({std::move(plan)});
}

double Timer::elapsed_us(int64_t launches, const std::function<void()>& enqueue) {
  const gpu::Driver& driver = gpu::driver();
  driver.event_record(start_.get(), scratch_.stream());
  enqueue();
  driver.event_record(stop_.get(), scratch_.stream());
  scratch_.wait(2 * launches);
  float elapsed_ms = 0;
  driver.event_elapsed_time(&elapsed_ms, start_.get(), stop_.get());
  const double launch_us = 1e3 * elapsed_ms / double(launches);
  if (is_possible(launch_us, floor_us_)) spent_us_ += 1e3 * elapsed_ms;
  return launch_us;
}

double Timer::plain_launch_us(const Contestant& contestant) {
  const std::vector<Call>& calls = scratch_.rotation();
  // A grouped problem's time depends on its draw, so every sample times the same two: one uniform, one skewed.
  const bool grouped = is_grouped(scratch_.problem());
  if (grouped) next_call_ = 0;
  const int launches = grouped ? 2 : 1;
  return elapsed_us(launches, [&] {
    for (int launch = 0; launch < launches; ++launch) {
      contestant.plan.launch(calls[next_call_++ % calls.size()], scratch_.stream());
    }
  });
}

void Timer::record_graph(Contestant& contestant, double launch_us) {
  const std::vector<Call>& calls = scratch_.rotation();
  // A plain launch overstates a short kernel by about the host's delay.
  constexpr double host_delay_us = 4;
  const double kernel_us = std::max(1.0, launch_us - host_delay_us);
  const int64_t wanted = std::min<int64_t>(std::ceil(least_sample_us / kernel_us), most_launches);
  const int64_t launches = round_up(wanted, std::ssize(calls));
  contestant.graph = gpu::capture(scratch_.stream(), [&] {
    for (int64_t index = 0; index < launches; ++index)
      contestant.plan.launch(calls[index % calls.size()], scratch_.stream());
  });
  contestant.launches = launches;
}

double Timer::sample_us(size_t plan) {
  Contestant& contestant = contestants_[plan];
  if (contestant.launches == 0) {
    const double launch_us = plain_launch_us(contestant);
    // An impossible time cannot size a graph: the launch may really take seconds.
    if (scratch_.device().emulated || launch_us > long_launch_us || !is_possible(launch_us, floor_us_))
      return launch_us;
    // Nor should one outlier, since a shorter graph bears more of the cost of starting it.
    const double again_us = plain_launch_us(contestant);
    record_graph(contestant, is_possible(again_us, floor_us_) ? std::min(launch_us, again_us) : launch_us);
  }
  const auto replay = [&] { gpu::driver().graph_launch(contestant.graph.get(), scratch_.stream()); };
  // An untimed replay keeps the card busy while the timed one is enqueued. It takes as long.
  replay();
  const double before_us = spent_us_;
  const double launch_us = elapsed_us(contestant.launches, replay);
  spent_us_ += spent_us_ - before_us;
  return launch_us;
}

double impossible_below_us(const Device& device, const Problem& problem) {
  if (device.emulated) return 0;
  const Rates& peaks = device.peaks;
  const double peak_tflops =
      std::max({peaks.f32, peaks.f16_acc16, bytes(problem.a.type) == 1 ? std::max(peaks.int8, peaks.fp8) : 0,
                kind_of(problem.a.type) == Kind::fp4 ? peaks.fp4 : 0});
  // A peak may be stated at a lower clock. That of an unknown family is a guess, which may leave out its tensor cores.
  const double headroom = device.family == "unknown" ? 32 : 2;
  return flops(problem) / (headroom * 1e6 * peak_tflops);
}

std::string timing_method(const Device& device) {
  return device.emulated ? "one launch on the emulator's clock"
                         : "median of interleaved rounds, replayed from graphs on rotating random operands";
}

std::vector<Timing> time_interleaved(Scratch& scratch, const std::vector<plan::Plan>& plans, int rounds,
                                     double warm_up_ms, const std::function<void(size_t plan)>& before_sample) {
  Timer timer(scratch, plans);
  const Sampler sample = [&](size_t plan) {
    if (before_sample) before_sample(plan);
    return timer.sample_us(plan);
  };
  const double floor_us = impossible_below_us(scratch.device(), scratch.problem());
  if (scratch.device().emulated) return interleave(plans.size(), sample, 1);
  warm_up(
      plans.size(), sample, [&timer] { return timer.spent_ms(); }, warm_up_ms, 10 * warm_up_ms, floor_us);
  return interleave(plans.size(), sample, rounds, floor_us);
}

}  // namespace gemmtune::tune
