// Copies between matrices in the caller's memory and the lanes of vectors.

/// Fetches a later group's matrices, a part in each of `step_count` calls. The hardware does not follow so many short
/// streams, and all at once they would fill the miss queue.
template <Scalar T>
class GroupPrefetch {
 public:
  HWY_INLINE GroupPrefetch(const InterleavedOperand<T>& a, Index first, Index step_count) {
    const Index group_bytes = Lanes<T>::width * a.stride * Index{sizeof(T)};
    const bool is_dense = a.stride > 0 && a.stride <= 2 * step_count * step_count;
    next_ = reinterpret_cast<const char*>(a.data + first * a.stride) + std::max<Index>(group_bytes, 2048);
    step_bytes_ = is_dense ? static_cast<int>(group_bytes) / static_cast<int>(step_count) + 1 : 0;
  }

  HWY_INLINE void operator()() {
    for (Index offset = 0; offset < step_bytes_; offset += cache_line) __builtin_prefetch(next_ + offset, 0, 2);
    next_ += step_bytes_;
  }

 private:
  const char* next_;
  Index step_bytes_;
};

/// The matrices of a stack that share the vectors of one buffer. Spare lanes repeat the last matrix.
template <Scalar T>
class MatrixGroup {
 public:
  using L = Lanes<T>;

  HWY_INLINE MatrixGroup(Index first, Index count, RealOf<T>* buffer) : first_(first), count_(count), buffer_(buffer) {}

  HWY_NOINLINE void load(const InterleavedOperand<T>& operand) const {
    T* matrices[L::width];
    locate_matrices(operand, matrices);
    RealOf<T>* const buffer = buffer_;
    for (auto run = operand.map.runs.begin(), end = operand.map.runs.end(); run != end; run += L::width) {
      L square[L::width];
      TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane) square[lane] = L::read(matrices[lane] + run->offset);
      L::transpose(square);
      TESSERA_UNROLL for (int i = 0; i < L::width; ++i) square[i].store(buffer + run[i].slot * L::size);
    }
    for (const auto [offset, slot] : operand.map.singles) {
      TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane)
          L::set(buffer + slot * L::size + lane, matrices[lane][offset]);
    }
  }

  /// `lanes` has a bit for each matrix to write.
  HWY_NOINLINE void store(const InterleavedOperand<T>& operand, std::uint32_t lanes) const {
    if (operand.data == nullptr) return;
    T* matrices[L::width];
    locate_matrices(operand, matrices);
    const RealOf<T>* const buffer = buffer_;
    for (auto run = operand.map.runs.begin(), end = operand.map.runs.end(); run != end; run += L::width) {
      L square[L::width];
      TESSERA_UNROLL for (int i = 0; i < L::width; ++i) square[i] = L::load(buffer + run[i].slot * L::size);
      L::transpose(square);
      const Index offset = run->offset;
      TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane) {
        if (HWY_LIKELY((lanes >> lane & 1) != 0)) square[lane].write(matrices[lane] + offset);
      }
    }
    for (const auto [offset, slot] : operand.map.singles) {
      TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane) {
        if (HWY_LIKELY((lanes >> lane & 1) != 0)) matrices[lane][offset] = L::get(buffer + slot * L::size + lane);
      }
    }
  }

 private:
  HWY_INLINE void locate_matrices(const InterleavedOperand<T>& operand, T* (&matrices)[L::width]) const {
    TESSERA_UNROLL for (int lane = 0; lane < L::width; ++lane) matrices[lane] =
        operand.data + (first_ + std::min<Index>(lane, count_ - 1)) * operand.stride;
  }

  Index first_;
  Index count_;
  RealOf<T>* buffer_;
};
