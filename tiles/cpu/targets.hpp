// The instruction sets that kernels are compiled for: AVX-512, AVX2 and NEON, and the compiler's baseline.
// Include it before any other Highway header.
#pragma once

// Highway numbers its targets with bits, and has added some in each release. The ones left out differ only in
// integer operations, lack FMA, or have vectors whose length is unknown at compile time.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR | TESSERA_SSE2 | TESSERA_NEON_WITHOUT_AES))
#define TESSERA_SSE2 (1LL << 14)
#define TESSERA_NEON_WITHOUT_AES (1LL << 29)
