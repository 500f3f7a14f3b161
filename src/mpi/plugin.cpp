// The only code that links MPI. It is a module of its own, which base/ranks.cpp loads on demand.
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <vector>

#include "base/ranks/transport.h"

namespace graphmill {
namespace {

// MPI counts in ints.
constexpr int64_t longest_message = int64_t{1} << 27;
// Below this many numbers for each rank, latency matters more than traffic.
constexpr int shortest_part = 2048;
// Every MPI has the tags below twice this.
constexpr size_t tag_pairs = 16384;

size_t width_of(ElementType type) {
  return type == ElementType::float32 ? 4 : 8;
}

MPI_Datatype datatype_of(ElementType type) {
  if (type == ElementType::float32) return MPI_FLOAT;
  return type == ElementType::float64 ? MPI_DOUBLE : MPI_INT64_T;
}

MPI_Op op_of(Fold fold) {
  if (fold == Fold::sum) return MPI_SUM;
  if (fold == Fold::product) return MPI_PROD;
  return fold == Fold::min ? MPI_MIN : MPI_MAX;
}

// A fold in which each rank collects one part of the numbers, folds it, and hands it to all others. That is
// the least traffic possible. Open MPI's own non-blocking fold in place sends all numbers up a tree and down.
class PartedFold {
 public:
  struct Job {
    MPI_Comm world;
    int rank;
    int size;
    char* numbers;
    int64_t count;
    ElementType type;
    Fold fold;
    int first_tag;
  };

  void start(const Job& job) {
    job_ = job;
    is_folded_ = false;
    collected_.resize(std::max(collected_.size(), (job.size - 1) * own_bytes()));
    exchange();
  }

  void advance() {
    int is_collected = 0;
    if (!is_folded_) MPI_Testall(request_count(), requests_.data(), &is_collected, MPI_STATUSES_IGNORE);
    if (is_collected != 0) fold_own_part();
  }

  void fold_own_part() {
    if (is_folded_) return;
    wait();
    for (int index = 0; index < job_.size - 1; ++index) {
      MPI_Reduce_local(&collected_[index * own_bytes()], part_of(job_.rank), length_of(job_.rank),
                       datatype_of(job_.type), op_of(job_.fold));
    }
    is_folded_ = true;
    exchange();
  }

  void wait() {
    MPI_Waitall(request_count(), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
  }

 private:
  int64_t first_of(int rank) const { return job_.count * rank / job_.size; }
  int length_of(int rank) const { return static_cast<int>(first_of(rank + 1) - first_of(rank)); }
  char* part_of(int rank) const { return job_.numbers + (first_of(rank) * width_of(job_.type)); }
  size_t own_bytes() const { return length_of(job_.rank) * width_of(job_.type); }
  int request_count() const { return static_cast<int>(requests_.size()); }

  // Each rank begins with its neighbour, so that they do not all send to one at once.
  void exchange() {
    const int tag = job_.first_tag + (is_folded_ ? 1 : 0);
    for (int index = 0; index < job_.size - 1; ++index) {
      const int other = (job_.rank + 1 + index) % job_.size;
      const int received = is_folded_ ? other : job_.rank;
      const int sent = is_folded_ ? job_.rank : other;
      MPI_Irecv(is_folded_ ? part_of(other) : &collected_[index * own_bytes()], length_of(received),
                datatype_of(job_.type), other, tag, job_.world, &requests_.emplace_back());
      MPI_Isend(part_of(sent), length_of(sent), datatype_of(job_.type), other, tag, job_.world,
                &requests_.emplace_back());
    }
  }

  Job job_{};
  bool is_folded_ = false;
  std::vector<char> collected_;
  std::vector<MPI_Request> requests_;
};

class MpiTransport final : public Transport {
 public:
  // A communicator of its own keeps these messages apart from those of a host that uses MPI too.
  MpiTransport() {
    MPI_Comm_dup(MPI_COMM_WORLD, &world_);
    MPI_Comm_set_errhandler(world_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(world_, &rank_);
    MPI_Comm_size(world_, &size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void start_fold(void* numbers, int64_t count, ElementType type, Fold fold) override {
    for (int64_t first = 0; first < count; first += longest_message) {
      char* start = static_cast<char*>(numbers) + (first * width_of(type));
      const int length = static_cast<int>(std::min(longest_message, count - first));
      if (length / size_ < shortest_part) {
        MPI_Iallreduce(MPI_IN_PLACE, start, length, datatype_of(type), op_of(fold), world_,
                       &requests_.emplace_back());
        continue;
      }
      if (started_ == folds_.size()) folds_.emplace_back();
      const int tag = 2 * static_cast<int>(started_ % tag_pairs);
      folds_[started_++].start({world_, rank_, size_, start, length, type, fold, tag});
    }
    // MPI moves messages on only while it is called.
    for (size_t index = 0; index < started_; ++index) folds_[index].advance();
  }

  void wait() override {
    for (size_t index = 0; index < started_; ++index) folds_[index].fold_own_part();
    for (size_t index = 0; index < started_; ++index) folds_[index].wait();
    started_ = 0;
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
  }

  void fold_and_scatter(const void* numbers, void* own, int count, ElementType type, Fold fold) override {
    MPI_Reduce_scatter_block(numbers, own, count, datatype_of(type), op_of(fold), world_);
  }

  void gather(const void* own, void* all, std::span<const int> sizes) override {
    std::vector<int> offsets(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), offsets.begin(), 0);
    MPI_Allgatherv(own, sizes[rank_], MPI_BYTE, all, sizes.data(), offsets.data(), MPI_BYTE, world_);
  }

  void broadcast(void* bytes, int64_t count, int root) override {
    for (int64_t first = 0; first < count; first += longest_message) {
      MPI_Bcast(static_cast<char*>(bytes) + first, static_cast<int>(std::min(longest_message, count - first)),
                MPI_BYTE, root, world_);
    }
  }

 private:
  MPI_Comm world_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> requests_;
  // Those beyond the started ones keep their memory for the next step.
  std::deque<PartedFold> folds_;
  size_t started_ = 0;
};

// What is needed to leave the job, which no op that is still under way can disturb.
struct Membership {
  pid_t process = getpid();
  MPI_Comm leaving = MPI_COMM_NULL;
};

// Open MPI's launcher can deadlock if one rank aborts while another is in MPI_Finalize.
void wait_until_all_leave(MPI_Comm leaving) {
  constexpr useconds_t pause = 500;
  MPI_Request barrier = MPI_REQUEST_NULL;
  MPI_Ibarrier(leaving, &barrier);
  for (int is_done = 0; is_done == 0; usleep(pause)) MPI_Test(&barrier, &is_done, MPI_STATUS_IGNORE);
}

// After a failure the other ranks may wait for this one, so it must take the job with it.
void leave_job(int status, void* joined) {
  const auto& membership = *static_cast<Membership*>(joined);
  int is_finalised = 0;
  MPI_Finalized(&is_finalised);
  if (is_finalised != 0 || getpid() != membership.process) return;
  std::fflush(nullptr);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  wait_until_all_leave(membership.leaving);
  MPI_Finalize();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Transport* graphmill_open_transport() {
  int is_initialised = 0;
  MPI_Initialized(&is_initialised);
  int threading = MPI_THREAD_SINGLE;
  if (is_initialised != 0) {
    MPI_Query_thread(&threading);
  } else {
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading) != MPI_SUCCESS) return nullptr;
    static Membership membership;
    MPI_Comm_dup(MPI_COMM_WORLD, &membership.leaving);
    on_exit(leave_job, &membership);
  }
  return threading >= MPI_THREAD_SERIALIZED ? new MpiTransport : nullptr;
}

}  // namespace graphmill
