// The micro-kernel, on which every level 3 operation runs.

/// How the right operand R of a product is read from its strips: as Rᴴ, or as it is.
enum class Form { adjoint, normal };

template <Scalar T, Form Read>
struct RightOperand {
  static constexpr bool conjugated = Read == Form::adjoint;
  static constexpr Index imaginary_offset = Lanes<T>::width;

  Strips<T> strips;

  /// Row k and column j of the operand as it is read.
  [[nodiscard]] HWY_INLINE RealOf<T>* at(Index k, Index j) const {
    return Read == Form::adjoint ? strips.at(j, k) : strips.at(k, j);
  }
  [[nodiscard]] HWY_INLINE RightOperand from(Index k, Index j) const { return {{at(k, j), strips.stride}}; }
};

/// A right operand in the caller's memory.
struct RightInPlace {
  static constexpr bool conjugated = false;
  static constexpr Index imaginary_offset = 1;
};

struct NoPrefetch {
  HWY_INLINE void operator()(auto... /*where*/) const {}
};

/// Whether products are subtracted from the accumulators or added to them.
enum class Sign { minus, plus };

/// sum ± a b. The assembly keeps the instructions in order and the sum in one register (see TESSERA_MICRO_KERNEL).
template <Sign ProductSign, class Vec>
HWY_INLINE void multiply_add_in_place(Vec& sum, Vec a, Vec b) {
  constexpr bool adds = ProductSign == Sign::plus;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#define TESSERA_FMA(instruction) asm volatile(instruction " %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw))
  if constexpr (sizeof(sum.raw[0]) == sizeof(double)) {
    if constexpr (adds) TESSERA_FMA("vfmadd231pd");
    if constexpr (!adds) TESSERA_FMA("vfnmadd231pd");
  } else {
    if constexpr (adds) TESSERA_FMA("vfmadd231ps");
    if constexpr (!adds) TESSERA_FMA("vfnmadd231ps");
  }
#undef TESSERA_FMA
#else
  sum = adds ? hn::MulAdd(a, b, sum) : hn::NegMulAdd(a, b, sum);
#endif
}

/// `Vectors` strips by `Cols` columns, held in registers.
template <Scalar T, int Vectors, int Cols = DefaultRegisterBlock<T>::cols>
struct Accumulators {
  using L = Lanes<T>;
  static constexpr int cols = Cols;
  /// The steps in depth between two calls of the prefetcher.
  static constexpr int unroll = 4;

  L sum[cols][Vectors];

  HWY_INLINE void clear() {
    TESSERA_UNROLL for (int j = 0; j < cols; ++j) {
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) sum[j][v] = L::splat(0);
    }
  }

  HWY_INLINE void load(const auto& from) {
    TESSERA_UNROLL for (int j = 0; j < cols; ++j) {
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) sum[j][v] = L::load(from.at(Index{v} * L::width, j));
    }
  }

  HWY_INLINE void store_column(int j, const auto& to) const {
    TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) sum[j][v].store(to.at(Index{v} * L::width, j));
  }

  /// Subtracts `column` times the scalar at `factor`, in a `Right` operand, from column j, or adds it.
  template <class Right, Sign ProductSign = Sign::minus>
  HWY_INLINE void subtract_multiple(int j, const L (&column)[Vectors], const RealOf<T>* factor) {
    static_assert(ProductSign == Sign::minus || !is_complex<T>);
    const auto real = hn::Set(L::tag, factor[0]);
    TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
      TESSERA_UNROLL for (int p = 0; p < L::planes; ++p)
          multiply_add_in_place<ProductSign>(sum[j][v].plane[p], column[v].plane[p], real);
    }
    if constexpr (is_complex<T>) {
      constexpr Sign for_real = Right::conjugated ? Sign::minus : Sign::plus;
      constexpr Sign for_imaginary = Right::conjugated ? Sign::plus : Sign::minus;
      const auto imaginary = hn::Set(L::tag, factor[Right::imaginary_offset]);
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
        multiply_add_in_place<for_real>(sum[j][v].plane[0], column[v].plane[1], imaginary);
        multiply_add_in_place<for_imaginary>(sum[j][v].plane[1], column[v].plane[0], imaginary);
      }
    }
  }

  /// Subtracts left * right over `depth`, always in ascending order: the result does not depend on the block's shape.
  template <Sign ProductSign = Sign::minus, class Right, class Prefetch = NoPrefetch>
  HWY_INLINE void subtract_product(const auto& left, Right right, Index depth, Prefetch prefetch = {}) {
    const RealOf<T>* lefts[Vectors];
    TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) lefts[v] = left.at(Index{v} * L::width, 0);
    Index k = 0;
    for (; k + unroll <= depth; k += unroll) {
      prefetch();
      subtract_outer_products<unroll, ProductSign>(lefts, right.from(k, 0));
    }
    TESSERA_NO_UNROLL for (; k < depth; ++k) subtract_outer_products<1, ProductSign>(lefts, right.from(k, 0));
  }

 private:
  /// Also advances `lefts`.
  template <int Steps, Sign ProductSign, class Right>
  HWY_INLINE void subtract_outer_products(const RealOf<T>* (&lefts)[Vectors], Right right) {
    TESSERA_UNROLL for (int k = 0; k < Steps; ++k) {
      L column[Vectors];
      TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) column[v] = L::load(lefts[v] + k * L::size);
      TESSERA_UNROLL for (int j = 0; j < cols; ++j) subtract_multiple<Right, ProductSign>(j, column, right.at(k, j));
    }
    TESSERA_UNROLL for (int v = 0; v < Vectors; ++v) {
      lefts[v] += Steps * L::size;
      asm("" : "+r"(lefts[v]));  // or GCC derives them from one pointer, with more offsets than it has registers
    }
  }
};

/// Calls `body(std::integral_constant<int, vectors>)` with as many vectors as `rows` needs, up to a register block.
template <Scalar T, int Vectors = DefaultRegisterBlock<T>::vectors, class Body>
HWY_INLINE void with_vector_count(Index rows, const Body& body) {
  if constexpr (Vectors > 1) {
    if (rows <= Index{Vectors - 1} * Lanes<T>::width) return with_vector_count<T, Vectors - 1>(rows, body);
  }
  body(std::integral_constant<int, Vectors>{});
}

template <Scalar T, int Vectors, class Matrix, Form Read>
TESSERA_MICRO_KERNEL void update_packed_block(Matrix c, Matrix left, RightOperand<T, Read> right, Index depth) {
  Accumulators<T, Vectors> block;
  block.load(c);
  block.subtract_product(left, right, depth);
  TESSERA_UNROLL for (int j = 0; j < block.cols; ++j) block.store_column(j, c);
}

/// C -= left * right for `rows` rows and one register block's columns, all packed.
template <Scalar T, Form Read>
HWY_INLINE void update_packed(Strips<T> c, Index rows, Strips<T> left, RightOperand<T, Read> right, Index depth) {
  for (Index row = 0; row < rows; row += DefaultRegisterBlock<T>::rows) {
    with_vector_count<T>(rows - row, [&](auto vectors) HWY_ATTR {
      update_packed_block<T, vectors()>(c.from(row, 0), left.from(row, 0), right, depth);
    });
  }
}
