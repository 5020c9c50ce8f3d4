// Sparse matrix-vector products in tuned register blocks, compared with Eigen and with the best block size.
#include <Eigen/SparseCore>

#include "bench/command_line.hpp"
#include "bench/kernels/block_size_selector.hpp"
#include "tiles/format.hpp"
#include "tiles/matrix_market/reader.hpp"

namespace tessera::kernels {
namespace {

using namespace autotune;
using namespace bench;

struct Flags {
  std::vector<std::string> files;
  std::string profile;
  Index products = 1000;
  bool is_check_only = false;
};

/// `add_row(row, add)` calls `add(col, value)` by ascending columns, for at most `max_count` entries in all.
template <class AddRow>
BlockMatrix make_csr_matrix(Index rows, Index cols, Index max_count, const AddRow& add_row) {
  if (std::max({rows, cols, max_count}) > 1 << 30)
    throw std::runtime_error(
        format_text("a {} x {} matrix with {} entries exceeds the limit of 2^30", rows, cols, max_count));
  require_memory(100.0 * static_cast<double>(rows + cols + max_count), "The matrix");
  BlockMatrix a{static_cast<int>(rows), static_cast<int>(cols),  1, 1, Array<int>(rows + 1),
                Array<int>(max_count),  Array<double>(max_count)};
  int count = a.starts[0] = 0;
  for (Index row = 0; row < rows; a.starts[++row] = count) {
    add_row(row, [&](Index col, double value) {
      a.columns[count] = static_cast<int>(col);
      a.values[count++] = value;
    });
  }
  return a;
}

/// A finite-element pattern: a cube of nodes, each with unknowns that are coupled to those of its 26 neighbours.
BlockMatrix make_mesh_matrix(Index side, Index unknowns) {
  const Index order = side * side * side * unknowns;
  return make_csr_matrix(order, order, order * 27 * unknowns, [&](Index row, const auto& add) {
    const Index node = row / unknowns;
    for (Index code = 0; code < 27 * unknowns; ++code) {
      const Index neighbour = code / unknowns;
      const auto [x, y, z] = std::array{node % side + neighbour % 3 - 1, node / side % side + neighbour / 3 % 3 - 1,
                                        node / side / side + neighbour / 9 - 1};
      if (std::min({x, y, z}) >= 0 && std::max({x, y, z}) < side)
        add((x + side * (y + side * z)) * unknowns + code % unknowns,
            static_cast<double>((row * 31 + code * 17) % 101 - 50.5));
    }
  });
}

/// Takes the real parts of a complex matrix.
BlockMatrix read_matrix(const std::string& file) {
  matrix_market::Reader reader(file);
  const auto entries = reader.read_sparse();
  auto next = entries.begin();
  return make_csr_matrix(reader.header().rows, reader.header().cols, std::ssize(entries),
                         [&](Index row, const auto& add) {
                           for (; next != entries.end() && next->row == row; ++next) add(next->col, next->value.real());
                         });
}

class Product {
 public:
  explicit Product(const BlockMatrix& csr)
      : plain_(csr), x_(make_random_array(csr.cols + max_block_side, 1)), y_(csr.rows + 2 * max_block_side) {
    std::ranges::fill(x_.last(max_block_side), 0);
  }

  double seconds(const BlockMatrix& a) {
    return seconds_of([&] { multiply(a, x_.data(), y_.data()); });
  }

  double time_eigen() {
    const Eigen::Map<const Eigen::SparseMatrix<double, Eigen::RowMajor>> a(plain_.rows, plain_.cols,
                                                                           plain_.starts.back(), plain_.starts.data(),
                                                                           plain_.columns.data(), plain_.values.data());
    Eigen::Map<Eigen::VectorXd> y(y_.data(), plain_.rows);
    return seconds_of([&] { y.noalias() = a * Eigen::Map<const Eigen::VectorXd>(x_.data(), plain_.cols); });
  }

  void check(const BlockMatrix& a) {
    std::vector<double> expected(plain_.rows);
    for (int row = 0; row < plain_.rows; ++row) {
      for (int i = plain_.starts[row]; i < plain_.starts[row + 1]; ++i)
        expected[row] += plain_.values[i] * x_[plain_.columns[i]];
    }
    std::ranges::fill(y_, NAN);
    multiply(a, x_.data(), y_.data());
    require_close(y_.first(plain_.rows), expected, format_text("The product in {} x {} blocks", a.r, a.c));
  }

 private:
  const BlockMatrix& plain_;
  Array<double> x_, y_;
};

BlockMatrix convert_to_blocks(const BlockMatrix& csr, const Point& size) {
  return convert_to_blocks(csr, static_cast<int>(size["r"]), static_cast<int>(size["c"]));
}

void check_all(const std::string& name, const BlockMatrix& csr) {
  Product product(csr);
  const BlockCounts counts = estimate_blocks(csr, 10 + 1e4 / (1 + csr.starts.back()));
  for (const Point& size : make_block_size_space().list_points()) {
    const BlockMatrix a = convert_to_blocks(csr, size);
    product.check(a);
    if (std::abs(counts[a.r - 1][a.c - 1] - a.starts.back()) > 0.1 * a.starts.back())
      throw std::runtime_error("the estimated block count is off by more than 10% for " + to_string(size));
  }
  print_line("{}: all block sizes agree with the reference implementation.", name);
}

/// Skips block sizes with a fill ratio above 4, which could exhaust the memory.
BlockMatrix find_fastest_blocks(const BlockMatrix& csr, Product& product) {
  const BlockCounts counts = estimate_blocks(csr, 0.1);
  BlockMatrix best = convert_to_blocks(csr, 1, 1);
  for (const Point& size : make_block_size_space().list_points()) {
    if (counts[size[0] - 1][size[1] - 1] * static_cast<double>(size[0] * size[1]) > 4.0 * csr.starts.back() + (1 << 22))
      continue;
    BlockMatrix a = convert_to_blocks(csr, size);
    if (duel([&] { return product.seconds(best); }, [&] { return product.seconds(a); }).status ==
        ComparisonStatus::faster)
      best = std::move(a);
  }
  return best;
}

void benchmark_case(const std::string& name, const BlockMatrix& csr, const BlockSizeSelector& selector,
                    Index products) {
  Product product(csr);
  product.check(csr);
  // A virtual machine's host may take longer over the first touch of a page than the conversion does.
  for (volatile Index& value : Array<Index>((Index{1} << 24) + Index{8} * csr.starts.back())) value = 1;
  std::vector<double> costs;
  std::vector<std::optional<BlockMatrix>> conversions;  // all are kept, so that none reuses another's pages
  for (int round = 0; round < 5; ++round) {
    const double one_product = product.seconds(csr);
    costs.push_back(seconds_of([&] { conversions.push_back(selector.convert(csr, products)); }, 0) / one_product);
  }
  const BlockMatrix& chosen = conversions[0] ? *conversions[0] : csr;
  product.check(chosen);
  const BlockMatrix best = find_fastest_blocks(csr, product);
  const auto time_chosen = [&] { return product.seconds(chosen); };
  print_line("{:<28} {:>9}  {} x {}  {} x {} {:>10.3f} {:>6.1f} {:>9.2f}", name, csr.starts.back(), chosen.r, chosen.c,
             best.r, best.c, measure_time_ratio([&] { return product.seconds(best); }, time_chosen),
             compute_median(costs), measure_time_ratio(time_chosen, [&] { return product.time_eigen(); }));
  std::fflush(stdout);
}

void run(const Flags& flags) {
  std::function<void(const std::string&, const BlockMatrix&)> use = check_all;
  if (!flags.is_check_only) {
    use = [&, selector = BlockSizeSelector(flags.profile)](const auto& name, const auto& csr) {
      benchmark_case(name, csr, selector, flags.products);
    };
    print_line("{:<28}   entries chosen   best  over best   cost   x Eigen", "matrix");
  }
  for (const std::string& file : flags.files) use(std::filesystem::path(file).filename(), read_matrix(file));
  if (!flags.files.empty()) return;
  for (const Index entries : flags.is_check_only ? std::array{1, 20'000} : std::array{100'000, 20'000'000}) {
    for (const Index unknowns : {2, 3, 4, 5, 6}) {
      const auto side = static_cast<Index>(std::ceil(std::cbrt(entries / (27 * unknowns * unknowns) + 1)));
      use(format_text("{}^3 nodes of {}", side, unknowns), make_mesh_matrix(side, unknowns));
    }
  }
}

void declare_flags(CLI::App& app, Flags& flags) {
  app.add_option("matrices", flags.files, "Matrix Market files (default: finite-element matrices of its own)");
  add_option(app, "--file", flags.profile, "Caches the machine profile", not_standard_stream);
  add_option(app, "--products", flags.products, "The number of products that amortize the conversion", positive);
  app.add_flag("--check", flags.is_check_only, "Only compare every block size with a reference implementation");
}

}  // namespace
}  // namespace tessera::kernels

int main(int argc, char** argv) {
  using namespace tessera::kernels;
  return run_program("Tunes sparse matrix-vector products.", argc, argv, declare_flags, run);
}
