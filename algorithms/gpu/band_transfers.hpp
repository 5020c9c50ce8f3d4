// Moves matrices between the host and a device in bands of columns, through rings of pinned slots.
#pragma once

#include "algorithms/gpu/computation.hpp"

namespace tessera::gpu {

/// A block of the caller's matrix, and the same block in the device's.
struct Band {
  Block host;
  Block device;
  Part part;
  /// Its columns, or its rows in an upper triangle.
  Index first;
  Index end;
  bool is_in_a;
};

inline void append_bands(const ResidentCall& call, const Block& host, const Block& device, bool is_in_a,
                         std::vector<Band>& bands) {
  const Part part = is_in_a && call.is_cholesky() ? to_part(call.uplo) : Part::all;
  for (Index first = 0; first < host.cols; first += call.get_band_width()) {
    const Index width = std::min(call.get_band_width(), host.cols - first);
    const Index top = part == Part::all ? 0 : first;
    const auto select = [&](const Block& matrix) -> Block {
      std::byte* const data = matrix.data + (top + first * matrix.ld) * call.entry_bytes;
      return part == Part::upper ? Block{data, width, matrix.cols - first, matrix.ld}
                                 : Block{data, matrix.rows - top, width, matrix.ld};
    };
    bands.push_back({select(host), select(device), part, first, first + width, is_in_a});
  }
}

/// Band i passes through slot i modulo their count.
class StagingRing {
 public:
  /// Enough slots to keep the link busy while the driving thread queues a step of the computation.
  StagingRing(const ResidentCall& call, cuda::DeviceScratch& pinned) : entry_bytes_(call.entry_bytes) {
    constexpr Index preferred_bytes = 64 << 20;
    const Index width = std::min(call.get_band_width(), std::max(call.a.cols, call.b.cols));
    slot_bytes_ = round_up(call.a.rows * width * entry_bytes_, cuda::alignment);
    slot_count_ = std::min(std::max<Index>(3, preferred_bytes / slot_bytes_), call.get_max_copy_count() / 2);
    memory_ = pinned.allocate_array<std::byte>(slot_count_ * slot_bytes_);
  }

  [[nodiscard]] Index get_slot_count() const { return slot_count_; }

  [[nodiscard]] Block get_slot(Index index, const Band& band) const {
    return {memory_ + index % slot_count_ * slot_bytes_, band.host.rows, band.host.cols, band.host.rows};
  }

  [[nodiscard]] BlockCopy make_copy(const Block& source, const Block& target, Part part) const {
    return {source.data, source.ld, target.data, target.ld, source.rows, source.cols, entry_bytes_, part};
  }

 private:
  Index entry_bytes_;
  Index slot_bytes_;
  Index slot_count_;
  std::byte* memory_;
};

/// B, and then A from left to right.
class Uploads {
 public:
  Uploads(const ResidentCall& call, const Operands& operands, StagingRing ring, CopyEngine& copies, dag::Events& events)
      : call_(call),
        ring_(ring),
        copies_(copies),
        events_(events),
        stream_(dag::DeviceContext::get(call.device_index).get_stream(dag::upload_stream)) {
    append_bands(call, call.b, operands.b, false, bands_);
    first_a_band_ = std::ssize(bands_);
    append_bands(call, call.a, operands.a, true, bands_);
    if (!call.computes_factors && !call.is_cholesky())
      TESSERA_CUDA(cudaMemcpyAsync, operands.pivots, call.pivots, call.a.rows * sizeof(int), cudaMemcpyDefault,
                   stream_);
  }

  void advance() {
    stage_next_band();
    while (transfers_.size() < staging_copies_.size()) {
      const Index index = std::ssize(transfers_);
      const std::optional<Index> copy = staging_copies_[index];
      if (copy && !copies_.is_complete(*copy)) return;
      const Band& band = bands_[index];
      enqueue_transfer(copy ? ring_.get_slot(index, band) : band.host, band.device, call_.entry_bytes, stream_);
      transfers_.push_back(events_.record(stream_));
    }
  }

  /// See `Operands::get_input_event`.
  [[nodiscard]] cudaEvent_t get_event(Index col_count) const {
    const Index index = first_a_band_ + (col_count - 1) / call_.get_band_width();
    return index < std::ssize(transfers_) ? transfers_[index] : nullptr;
  }

 private:
  [[nodiscard]] bool is_pinned(const Block& block) const {
    const std::byte* const last = block.data + ((block.cols - 1) * block.ld + block.rows) * call_.entry_bytes - 1;
    return cuda::is_pinned_block(block.data, last, block.ld * call_.entry_bytes);
  }

  void stage_next_band() {
    while (staging_copies_.size() < bands_.size()) {
      const Index index = std::ssize(staging_copies_);
      const Index previous = index - ring_.get_slot_count();
      if (previous >= std::ssize(transfers_) || (previous >= 0 && !dag::Events::is_complete(transfers_[previous])))
        return;
      const Band& band = bands_[index];
      auto& copy = staging_copies_.emplace_back();
      if (!is_pinned(band.host))
        copy = copies_.submit(ring_.make_copy(band.host, ring_.get_slot(index, band), band.part));
    }
  }

  const ResidentCall& call_;
  StagingRing ring_;
  CopyEngine& copies_;
  dag::Events& events_;
  cudaStream_t stream_;
  std::vector<Band> bands_;
  Index first_a_band_ = 0;
  /// For each band that has been started. One in pinned memory has none.
  std::vector<std::optional<Index>> staging_copies_;
  std::vector<cudaEvent_t> transfers_;
};

/// A from left to right, and then B. A band is complete in pinned memory before it overwrites the caller's, even if
/// that is pinned too, since a transfer that fails may have written a part of its target.
class Downloads {
 public:
  Downloads(const ResidentCall& call, const Operands& operands, const Computation& computation, StagingRing ring,
            int* pinned_pivots, CopyEngine& copies, dag::Events& events)
      : call_(call),
        operands_(operands),
        computation_(computation),
        ring_(ring),
        pinned_pivots_(pinned_pivots),
        copies_(copies),
        events_(events),
        stream_(dag::DeviceContext::get(call.device_index).get_stream(dag::download_stream)) {
    if (call.computes_factors) append_bands(call, call.a, operands.a, true, bands_);
    append_bands(call, call.b, operands.b, false, bands_);
    commits_.reserve(bands_.size());
  }

  /// Returns whether every band's last copy has been submitted. `progress` counts those.
  bool advance(Progress& progress) {
    while (commits_.size() < transfers_.size() && dag::Events::is_complete(transfers_[commits_.size()]))
      commit_next_band(progress);
    while (transfers_.size() < bands_.size() && start_next_band()) {
    }
    return commits_.size() == bands_.size();
  }

 private:
  /// A block column's pivots come with its first band, since that has all their swaps.
  [[nodiscard]] Index count_pivots(const Band& band) const {
    const bool has_pivots = band.is_in_a && !call_.is_cholesky() && band.first % call_.nb == 0;
    return has_pivots ? std::min(call_.nb, call_.get_order() - band.first) : 0;
  }

  bool start_next_band() {
    const Index index = std::ssize(transfers_);
    const Index previous = index - ring_.get_slot_count();
    if (previous >= std::ssize(commits_) || (previous >= 0 && !copies_.is_complete(commits_[previous]))) return false;
    const Band& band = bands_[index];
    cudaEvent_t ready = band.is_in_a ? computation_.get_factor_event(band.first) : computation_.get_solution_event();
    if (ready == nullptr) return false;
    dag::Events::enqueue_wait(stream_, ready);
    if (const Index count = count_pivots(band); count > 0) {
      TESSERA_CUDA(cudaMemcpyAsync, pinned_pivots_ + band.first, operands_.pivots + band.first, count * sizeof(int),
                   cudaMemcpyDefault, stream_);
    }
    enqueue_transfer(band.device, ring_.get_slot(index, band), call_.entry_bytes, stream_);
    transfers_.push_back(events_.record(stream_));
    return true;
  }

  void commit_next_band(Progress& progress) {
    const Index index = std::ssize(commits_);
    const Band& band = bands_[index];
    if (band.is_in_a && operands_.fallback_flags[band.first / call_.nb] != 0)
      throw cuda::Error(cuda::rejected_pivot_message);
    if (const Index count = count_pivots(band); count > 0)
      std::copy_n(pinned_pivots_ + band.first, count, call_.pivots + band.first);
    commits_.push_back(copies_.submit(ring_.make_copy(ring_.get_slot(index, band), band.host, band.part)));
    (band.is_in_a ? progress.finished_a_columns : progress.finished_b_columns) = band.end;
  }

  const ResidentCall& call_;
  const Operands& operands_;
  const Computation& computation_;
  StagingRing ring_;
  int* pinned_pivots_;
  CopyEngine& copies_;
  dag::Events& events_;
  cudaStream_t stream_;
  std::vector<Band> bands_;
  std::vector<cudaEvent_t> transfers_;
  /// The copy into the caller's matrix of each band that has arrived.
  std::vector<Index> commits_;
};

}  // namespace tessera::gpu
