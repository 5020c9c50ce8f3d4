#include "autotune/search/kernel_file.hpp"

namespace tessera::autotune {
namespace {

NamedValues read_point(const TableReader& parent, std::string_view key) {
  if (!parent.contains(key)) parent.reject(key, "");
  const TableReader reader = parent.get_table(key);
  NamedValues point;
  for (const std::string& name : reader.get_keys()) point[name] = reader.get_integer(name);
  return point;
}

toml::table write_point(const NamedValues& point) {
  toml::table table;
  table.insert(point.begin(), point.end());
  return make_inline(table);
}

}  // namespace

void KernelSchema::read_section(const TableReader& reader, Content& kernels) {
  reader.reject_unknown_keys({"name", "cpu", "size", "best", "history"});
  const KernelKey key{reader.get_string("name"), reader.get_string("cpu"),
                      reader.get_integer_array("size", 1, INT64_MAX)};
  if (kernels.contains(key)) reader.reject("size", "appears twice for this kernel and CPU");
  KernelRecord& record = kernels[key] = {read_point(reader, "best")};
  for (const TableReader& row : reader.get_tables("history")) {
    row.reject_unknown_keys({"point", "value", "cost"});
    record.history.push_back(
        {read_point(row, "point"), row.get_finite_number("value"), row.get_positive_number("cost")});
  }
}

toml::array KernelSchema::write_sections(const Content& kernels) {
  toml::array sections;
  for (const auto& [key, record] : kernels) {
    toml::array history;
    for (const auto& [point, value, cost] : record.history)
      history.push_back(make_inline(toml::table{{"point", write_point(point)}, {"value", value}, {"cost", cost}}));
    sections.push_back(toml::table{{"name", key.name},
                                   {"cpu", key.cpu},
                                   {"size", to_toml_array(key.size)},
                                   {"best", write_point(record.best)},
                                   {"history", history}});
  }
  return sections;
}

}  // namespace tessera::autotune
