// Tunes stencil sweeps in spaces of millions of points, and compares the result with the machine's roofline.
#include "bench/command_line.hpp"
#include "bench/kernels/sweeps.hpp"
#include "tiles/format.hpp"

namespace tessera::kernels {
namespace {

using namespace autotune;
using namespace bench;

const std::map<std::string, StencilKind> rules{
    {"7", StencilKind::seven_point}, {"27", StencilKind::twenty_seven_point}, {"lattice", StencilKind::lattice}};

struct Flags {
  std::vector<std::string> rules{"7", "27", "lattice"};
  Index n = 0;
  double budget = 10;
  std::string file;
  int seed_count = 0;
  bool is_check_only = false;
};

constexpr Index max_padding = 7;
constexpr Index max_prefetch = 256;

Space make_space(StencilKind kind, Index n) {
  const std::vector<Value> unrolled = kind == StencilKind::lattice ? std::vector<Value>{1} : doublings(1, 4);
  return {{{"row padding", range(0, max_padding)},
           {"plane padding", range(0, max_padding)},
           {"block x", range(side_multiple, n, side_multiple)},
           {"block y", doublings(4, n)},
           {"block z", doublings(1, n)},
           {"rows", unrolled},
           {"planes", unrolled},
           {"prefetch", {0, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, max_prefetch}},
           {"streams", {0, 1}},
           {"threads", list_thread_counts()}},
          [](const Point& p) { return p["block z"] >= p["planes"]; }};
}

/// Two arrays, sized for the maximum padding.
class Problem {
 public:
  Problem(StencilKind kind, Index n)
      : kind_(kind),
        n_(n),
        in_(make_random_array(count_values(kind, n), 1)),
        out_(make_random_array(count_values(kind, n), 2)) {
    for (double& value : in_) value = 1 + value / 2;  // a density is positive
  }

  static Index count_values(StencilKind kind, Index n) {
    return Lattice(n, max_padding, max_padding).field * count_fields(kind) + (max_prefetch + 2) * Lattice::line;
  }

  void run(const Point& p) {
    sweep(kind_, make_lattice(p),
          {p["block x"], p["block y"], p["block z"], p["rows"], p["planes"], p["prefetch"], p["streams"] == 1,
           static_cast<int>(p["threads"])},
          in_.data(), out_.data());
  }

  void check(const Point& point) {
    std::ranges::fill(out_, 0);
    run(point);
    const Lattice lattice = make_lattice(point);
    for (Index cell = 0; cell < n_ * n_ * n_; ++cell) {
      const Index at = lattice.at(cell % n_, cell / n_ % n_, cell / n_ / n_);
      std::array<double, velocities.size()> actual{};
      for (Index f = 0; f < count_fields(kind_); ++f) actual[f] = out_[at + f * lattice.field];
      require_close(actual,
                    kind_ == StencilKind::lattice ? compute_reference_collision(lattice, at)
                                                  : Cell{compute_reference_stencil(lattice, at)},
                    "A sweep");
    }
  }

  /// Each number must be read once and written once. Nothing does that faster than a copy, which is tuned too.
  [[nodiscard]] double bytes() const {
    return 2.0 * sizeof(double) * static_cast<double>(n_ * n_ * n_ * count_fields(kind_));
  }
  std::function<double()> tune_copy() {
    const auto seconds = [this](const Point& p) {
      return seconds_of([&] {
        copy(in_.first(n_ * n_ * n_ * count_fields(kind_)), out_.data(), p["parts"], p["streams"] == 1,
             static_cast<int>(p["threads"]));
      });
    };
    const Space copy_space({{"parts", doublings(1, 16)}, {"streams", {0, 1}}, {"threads", list_thread_counts()}});
    return [=, best = search(copy_space, seconds, {.strategy = Strategy::exhaustive}).best->point] {
      return seconds(best);
    };
  }

 private:
  using Cell = std::array<double, velocities.size()>;

  [[nodiscard]] Lattice make_lattice(const Point& p) const { return {n_, p["row padding"], p["plane padding"]}; }

  [[nodiscard]] double compute_reference_stencil(const Lattice& lattice, Index at) const {
    double sum = 0;
    for (int code = 0; code < 27; ++code) {
      const auto [x, y, z] = std::array{code % 3 - 1, code / 3 % 3 - 1, code / 9 - 1};
      const int neighbour_class = x * x + y * y + z * z;
      if (neighbour_class < 2 || kind_ == StencilKind::twenty_seven_point)
        sum += stencil_weights[neighbour_class] * in_[at + x + y * lattice.row + z * lattice.plane];
    }
    return sum;
  }

  [[nodiscard]] Cell compute_reference_collision(const Lattice& lattice, Index at) const {
    Cell f{};
    double density = 0, ux = 0, uy = 0, uz = 0;
    for (std::size_t i = 0; i < f.size(); ++i) {
      const auto [x, y, z] = velocities[i];
      density += f[i] = in_[at + i * lattice.field - x - y * lattice.row - z * lattice.plane];
      ux += x * f[i], uy += y * f[i], uz += z * f[i];
    }
    ux /= density, uy /= density, uz /= density;
    for (std::size_t i = 0; i < f.size(); ++i) {
      const double along = velocities[i].x * ux + velocities[i].y * uy + velocities[i].z * uz;
      const double equilibrium = velocities[i].weight() * density *
                                 (1 + 3 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy + uz * uz));
      f[i] += relaxation * (equilibrium - f[i]);
    }
    return f;
  }

  StencilKind kind_;
  Index n_;
  Array<double> in_, out_;
};

void check_random_points(const std::string& name) {
  const Index n = side_multiple * (name == "lattice" ? 1 : 2);
  Problem problem(rules.at(name), n);
  std::mt19937_64 random(1);
  for (int draw = 0; draw < 24; ++draw) problem.check(*make_space(rules.at(name), n).sample_point(random));
  print_line("{}: 24 random variants agree with the reference implementation.", name);
}

void tune(const std::string& name, const Flags& flags) {
  const StencilKind kind = rules.at(name);
  const Index n = flags.n != 0 ? flags.n : kind == StencilKind::lattice ? 128 : 320;
  require_memory(2.0 * sizeof(double) * static_cast<double>(Problem::count_values(kind, n)),
                 format_text("--size {}", n));
  Problem problem(kind, n);

  Tuner tuner("stencil " + name, make_space(kind, n), flags.file);
  const SearchResult result =
      tuner.tune(n, [&](const Point& point) { problem.run(point); }, {.budget_seconds = flags.budget});
  const Point best = *tuner.look_up(n);

  problem.check(best);
  const auto seconds = [&](const Point& point) { return seconds_of([&] { problem.run(point); }); };
  print_line("{} on {}^3: {} of {:.0f} points measured\n  {}", name, n, result.evaluations.size(),
             tuner.space().count_combinations(), to_string(best));
  const double fraction = measure_time_ratio([&] { return seconds(best); }, problem.tune_copy());
  print_line("  {:.1f} GB/s, {:.0f}% of the roofline", problem.bytes() / result.best->value / 1e9, 100 * fraction);
  if (flags.seed_count > 0) compare_strategies(tuner.space(), seconds, best, flags.seed_count);
}

void declare_flags(CLI::App& app, Flags& flags) {
  add_option(app, "--rules", flags.rules, "The stencils", CLI::IsMember(rules));
  add_option(app, "--size", flags.n, "A multiple of 32 (default: 320, or 128 for the lattice)", CLI::Range(32, 8192));
  add_option(app, "--budget", flags.budget, "The time limit of each search in seconds", non_negative);
  add_option(app, "--file", flags.file, "Store the results in this file, and resume from it", not_standard_stream);
  add_option(app, "--contest", flags.seed_count, "Compare the strategies, with this many seeds each", positive);
  app.add_flag("--check", flags.is_check_only, "Only compare random variants with a reference implementation");
}

void run(const Flags& flags) {
  if (flags.n % side_multiple != 0)
    throw std::invalid_argument(format_text("--size {} is not a multiple of 32", flags.n));
  for (const std::string& name : flags.rules) flags.is_check_only ? check_random_points(name) : tune(name, flags);
}

}  // namespace
}  // namespace tessera::kernels

int main(int argc, char** argv) {
  using namespace tessera::kernels;
  return run_program("Tunes 7-point, 27-point and lattice-Boltzmann sweeps.", argc, argv, declare_flags, run);
}
