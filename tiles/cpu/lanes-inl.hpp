// One vector of any of the four scalars. Like every -inl file, it is compiled once for each instruction set.

namespace hn = hwy::HWY_NAMESPACE;

/// A complex vector is a vector of real parts and one of imaginary parts, so its arithmetic needs no shuffles.
template <Scalar T>
struct Lanes {
  using Real = RealOf<T>;
  using Tag = hn::ScalableTag<Real>;
  using Vec = hn::Vec<Tag>;
  static constexpr Tag tag{};
  static constexpr int width = static_cast<int>(hn::MaxLanes(tag));
  static constexpr int planes = is_complex<T> ? 2 : 1;
  /// The reals that one vector takes in packed memory.
  static constexpr Index size = Index{width} * planes;

  Vec plane[planes];

  static HWY_INLINE Lanes splat(T value) {
    if constexpr (is_complex<T>) {
      return {{hn::Set(tag, value.real()), hn::Set(tag, value.imag())}};
    } else {
      return {{hn::Set(tag, value)}};
    }
  }

  // Packed memory: aligned, plane after plane.

  static HWY_INLINE Lanes load(const Real* packed) {
    Lanes result;
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) result.plane[p] = hn::Load(tag, packed + Index{p} * width);
    return result;
  }

  HWY_INLINE void store(Real* packed) const {
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) hn::Store(plane[p], tag, packed + Index{p} * width);
  }

  static HWY_INLINE T get(const Real* lane) {
    if constexpr (is_complex<T>) return {lane[0], lane[width]};
    return *lane;
  }

  static HWY_INLINE void set(Real* lane, T value) {
    lane[0] = std::real(value);
    if constexpr (is_complex<T>) lane[width] = value.imag();
  }

  // The caller's memory: unaligned and interleaved.

  /// Some of the lanes, as a bit for each real in that memory. The others are neither read nor written.
  using Bits = std::uint64_t;

  static constexpr HWY_INLINE Bits lanes_before(Index lane) {
    return (Bits{1} << (std::clamp<Index>(lane, 0, width) * planes)) - 1;
  }

  static HWY_INLINE Lanes read(const T* from) {
    const auto* reals = reinterpret_cast<const Real*>(from);
    if constexpr (is_complex<T>) {
      Lanes result;
      hn::LoadInterleaved2(tag, reals, result.plane[0], result.plane[1]);
      return result;
    } else {
      return {{hn::LoadU(tag, reals)}};
    }
  }

  HWY_INLINE void write(T* to) const {
    if constexpr (is_complex<T>) {
      hn::StoreInterleaved2(plane[0], plane[1], tag, reinterpret_cast<Real*>(to));
    } else {
      hn::StoreU(plane[0], tag, to);
    }
  }

#if HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_SCALAR
  // Here Highway's masked operations may touch the whole vector, which can be unmapped or another tile's.

  static HWY_INLINE Lanes read(const T* from, Bits lanes) {
    if (lanes == lanes_before(width)) return read(from);
    HWY_ALIGN T buffer[width] = {};
    copy_lanes(from, buffer, lanes);
    return read(buffer);
  }

  HWY_INLINE void write(T* to, Bits lanes) const {
    if (lanes == lanes_before(width)) return write(to);
    HWY_ALIGN T buffer[width];
    write(buffer);
    copy_lanes(buffer, to, lanes);
  }

  static HWY_INLINE void copy_lanes(const T* from, T* to, Bits lanes) {
    TESSERA_UNROLL for (int lane = 0; lane < width; ++lane) {
      if ((lanes >> (lane * planes) & 1) != 0) to[lane] = from[lane];
    }
  }
#else
  static HWY_INLINE Lanes read(const T* from, Bits lanes) {
    const auto* reals = reinterpret_cast<const Real*>(from);
    const Vec low = hn::MaskedLoad(make_mask(lanes), tag, reals);
    if constexpr (is_complex<T>) {
      const Vec high = hn::MaskedLoad(make_mask(lanes >> width), tag, reals + width);
      return {{ConcatEven(tag, high, low), ConcatOdd(tag, high, low)}};
    } else {
      return {{low}};
    }
  }

  HWY_INLINE void write(T* to, Bits lanes) const {
    HWY_ALIGN Real reals[size];
    write(reinterpret_cast<T*>(reals));
    TESSERA_UNROLL for (Index start = 0; start < size; start += width) {
      hn::BlendedStore(hn::Load(tag, reals + start), make_mask(lanes >> start), tag,
                       reinterpret_cast<Real*>(to) + start);
    }
  }

  static HWY_INLINE auto make_mask(Bits bits) {
    return hn::LoadMaskBits(tag, reinterpret_cast<const std::uint8_t*>(&bits));
  }
#endif

  /// Conjugates where `sign` comes from `conjugation(true)`.
  [[nodiscard]] HWY_INLINE Lanes conjugated(Vec sign) const {
    Lanes result = *this;
    if constexpr (is_complex<T>) result.plane[1] = hn::Xor(plane[1], sign);
    return result;
  }

  static HWY_INLINE Vec conjugation(bool is_conjugated) { return hn::Set(tag, is_conjugated ? Real(-0.0) : Real(0)); }

  /// Subtracts a b, or a conj(b).
  template <bool Conjugate = false>
  HWY_INLINE void subtract_product(const Lanes& a, const Lanes& b) {
    subtract_real_product(a, b.plane[0]);
    if constexpr (is_complex<T>) subtract_imaginary_product<Conjugate>(a, b.plane[1]);
  }

  HWY_INLINE void subtract_real_product(const Lanes& a, Vec b) {
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) plane[p] = hn::NegMulAdd(a.plane[p], b, plane[p]);
  }

  template <bool Conjugate>
  HWY_INLINE void subtract_imaginary_product(const Lanes& a, Vec b) {
    plane[0] = Conjugate ? hn::NegMulAdd(a.plane[1], b, plane[0]) : hn::MulAdd(a.plane[1], b, plane[0]);
    plane[1] = Conjugate ? hn::MulAdd(a.plane[0], b, plane[1]) : hn::NegMulAdd(a.plane[0], b, plane[1]);
  }

  [[nodiscard]] HWY_INLINE Lanes plus(const Lanes& other) const {
    Lanes result;
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) result.plane[p] = hn::Add(plane[p], other.plane[p]);
    return result;
  }

  [[nodiscard]] HWY_INLINE Lanes scaled(Real factor) const {
    Lanes result;
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) result.plane[p] = hn::Mul(plane[p], hn::Set(tag, factor));
    return result;
  }

  [[nodiscard]] HWY_INLINE Lanes times(T factor) const {
    Lanes result = scaled(std::real(factor));
    if constexpr (is_complex<T>) result.template subtract_imaginary_product<true>(*this, hn::Set(tag, factor.imag()));
    return result;
  }

  [[nodiscard]] HWY_INLINE Lanes divided_by(const Divisor<T>& divisor) const {
    if (HWY_UNLIKELY(divisor.scale != 1)) return scaled(divisor.scale).times(divisor.inverse);
    return times(divisor.inverse);
  }

  [[nodiscard]] HWY_INLINE Vec magnitude() const {
    if constexpr (is_complex<T>) return hn::Add(hn::Abs(plane[0]), hn::Abs(plane[1]));
    return hn::Abs(plane[0]);
  }

  [[nodiscard]] HWY_INLINE T sum() const {
    const Real real = hn::GetLane(hn::SumOfLanes(tag, plane[0]));
    if constexpr (is_complex<T>) return {real, hn::GetLane(hn::SumOfLanes(tag, plane[1]))};
    return real;
  }

  /// The sum of each of `Count` vectors, which is a power of two, in the first lanes. `vectors` is overwritten.
  template <int Count>
  static HWY_INLINE Lanes reduce_sums(Lanes* vectors) {
#if HWY_TARGET == HWY_AVX2
    // As in `transpose`, only the last round crosses the vector's halves.
    constexpr int half = width / 2;
    Lanes result;
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) {
      Vec sums[width];
      TESSERA_UNROLL for (int i = 0; i < width; ++i) sums[i] = vectors[i < Count ? i : 0].plane[p];
      TESSERA_UNROLL for (int distance = half / 2; distance > 0; distance /= 2) {
        TESSERA_UNROLL for (int i = 0; i < width; ++i) {
          if (i % half < distance)
            sums[i] = hn::Add(hn::InterleaveLower(tag, sums[i], sums[i + distance]),
                              hn::InterleaveUpper(tag, sums[i], sums[i + distance]));
        }
      }
      const Vec low = sums[0];
      const Vec high = sums[Count > half ? half : 0];
      result.plane[p] = hn::Add(hn::ConcatLowerLower(tag, high, low), hn::ConcatUpperUpper(tag, high, low));
    }
    return result;
#else
    if constexpr (width > 1) {
      constexpr int round_count = std::countr_zero(unsigned{width});
      TESSERA_UNROLL for (int round = 0; round < round_count; ++round) {
        const int count = std::max(1, Count >> round);
        TESSERA_UNROLL for (int i = 0; i < count; i += 2) {
          TESSERA_UNROLL for (int p = 0; p < planes; ++p) {
            const Vec low = vectors[i].plane[p];
            const Vec high = vectors[std::min(i + 1, count - 1)].plane[p];
            vectors[i / 2].plane[p] = hn::Add(ConcatEven(tag, high, low), ConcatOdd(tag, high, low));
          }
        }
      }
    }
    return vectors[0];
#endif
  }

  static HWY_INLINE Lanes select(hn::Mask<Tag> mask, const Lanes& if_true, const Lanes& if_false) {
    Lanes result;
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) result.plane[p] =
        hn::IfThenElse(mask, if_true.plane[p], if_false.plane[p]);
    return result;
  }

  static HWY_INLINE void transpose(Lanes (&square)[width]) {
#if HWY_TARGET == HWY_AVX2
    // Each `ConcatEven` would cross the vector's halves, which is slow. This way only the last round does.
    TESSERA_UNROLL for (int p = 0; p < planes; ++p) {
      constexpr int half = width / 2;
      Vec next[width];
      TESSERA_UNROLL for (int round = 1; round < half; round *= 2) {
        TESSERA_UNROLL for (int i = 0; i < width; i += 2) {
          const int first = i / half * half + i % half / 2;
          next[i] = hn::InterleaveLower(tag, square[first].plane[p], square[first + half / 2].plane[p]);
          next[i + 1] = hn::InterleaveUpper(tag, square[first].plane[p], square[first + half / 2].plane[p]);
        }
        TESSERA_UNROLL for (int i = 0; i < width; ++i) square[i].plane[p] = next[i];
      }
      TESSERA_UNROLL for (int i = 0; i < half; ++i) {
        square[i].plane[p] = hn::ConcatLowerLower(tag, next[i + half], next[i]);
        square[i + half].plane[p] = hn::ConcatUpperUpper(tag, next[i + half], next[i]);
      }
    }
#else
    if constexpr (width > 1) {
      constexpr int round_count = std::countr_zero(unsigned{width});
      TESSERA_UNROLL for (int p = 0; p < planes; ++p) {
        TESSERA_UNROLL for (int round = 0; round < round_count; ++round) {
          Vec next[width];
          TESSERA_UNROLL for (int i = 0; i < width; i += 2) {
            next[i / 2] = ConcatEven(tag, square[i + 1].plane[p], square[i].plane[p]);
            next[(i + width) / 2] = ConcatOdd(tag, square[i + 1].plane[p], square[i].plane[p]);
          }
          TESSERA_UNROLL for (int i = 0; i < width; ++i) square[i].plane[p] = next[i];
        }
      }
    }
#endif
  }
};
