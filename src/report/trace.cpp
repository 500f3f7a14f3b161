#include "report/trace.h"

#include <atomic>
#include <unordered_map>
#include <utility>

namespace graphmill {

// Each track, with the places of its steps, is touched by the thread of one stream.
struct Trace::Recorder {
  struct Track {
    std::vector<Event> events;
    // The events that have not ended, outermost first.
    std::vector<size_t> open;
    // How many steps without an event have not ended. They lie within all the open events.
    int omitted_depth = 0;
    size_t root_steps = 0;
  };

  struct Place {
    Track* track = nullptr;
    // The calls within the latest step of the root program in which there was one.
    size_t root_step = 0;
    int64_t calls = 0;
  };

  std::chrono::nanoseconds now() const { return std::chrono::steady_clock::now() - start; }

  std::vector<Track> tracks;
  std::unordered_map<const Step*, Place> places;
  std::atomic<size_t> count = 0;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

Trace::Trace(const Program& program) : program(program), recorder_(std::make_unique<Recorder>()) {
  recorder_->tracks.resize(program.streams.size());
  for (const Step& root_step : program.steps) {
    std::vector<const Step*> waiting = {&root_step};
    while (!waiting.empty()) {
      const Step& step = *waiting.back();
      waiting.pop_back();
      recorder_->places[&step].track = &recorder_->tracks[root_step.stream];
      for (const Program& part : step.programs) {
        for (const Step& inner : part.steps) waiting.push_back(&inner);
      }
    }
  }
}

Trace::~Trace() = default;

void Trace::before(const ProgramRun& /*run*/, const Step& step, const KernelContext& /*context*/) {
  Recorder::Place& place = recorder_->places.at(&step);
  Recorder::Track& track = *place.track;
  if (track.open.empty()) {
    ++track.root_steps;
  } else {
    if (std::exchange(place.root_step, track.root_steps) != track.root_steps) place.calls = 0;
    if (++place.calls > max_trips || track.omitted_depth > 0 || is_full()) {
      ++track.omitted_depth;
      ++track.events[track.open.back()].omitted_steps;
      return;
    }
  }
  ++recorder_->count;
  track.open.push_back(track.events.size());
  Event& event = track.events.emplace_back(Event{.step = &step});
  event.start = event.end = recorder_->now();
}

void Trace::after(const ProgramRun& /*run*/, const Step& step, const KernelContext& /*context*/) {
  Recorder::Track& track = *recorder_->places.at(&step).track;
  if (track.omitted_depth > 0) {
    --track.omitted_depth;
    return;
  }
  track.events[track.open.back()].end = recorder_->now();
  track.open.pop_back();
}

bool Trace::is_full() const {
  return recorder_->count >= max_events;
}

const std::vector<Trace::Event>& Trace::events(int stream) const {
  return recorder_->tracks[stream].events;
}

}  // namespace graphmill
