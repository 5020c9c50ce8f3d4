#include "scheduler_cfg/profile/profile_file.hpp"

#include "tiles/cuda/module.hpp"
#include "tiles/format.hpp"

namespace tessera {
namespace {

/// `check_plan` rejects the keys that do not belong under `parent`.
std::map<TableKey, PlanTable> read_tables(const TableReader& parent, const auto& check_plan) {
  std::map<TableKey, PlanTable> tables;
  for (const TableReader& reader : parent.get_tables("routine")) {
    reader.reject_unknown_keys({"name", "cores", "plans"});
    const TableKey key{read_routine_name(reader), reader.get_count("cores")};
    if (tables.contains(key)) reader.reject("name", format_text("appears twice with cores = {}", key.second));
    for (const TableReader& row : reader.get_tables("plans")) {
      const TunedPlan plan = read_plan(row, key.second);
      check_plan(row);
      if (!tables[key].emplace(plan.n, plan).second) row.reject("n", "appears twice in this table");
    }
  }
  return tables;
}

void write_tables(toml::table& parent, const std::map<TableKey, PlanTable>& tables) {
  if (tables.empty()) return;
  parent.insert("routine", to_toml_array(tables, [](const auto& entry) {
                  return toml::table{{"name", entry.first.first},
                                     {"cores", entry.first.second},
                                     {"plans", to_toml_array(std::views::values(entry.second), to_toml)}};
                }));
}

void read_device(const TableReader& reader, MachineProfile& machine) {
  reader.reject_unknown_keys({"name", "cores", "routine", "rates"});
  Rates& rates =
      machine.device_rates[{reader.get_string("name"), reader.get_count("cores"), reader.get_string("routine")}];
  for (const TableReader& row : reader.get_tables("rates")) {
    auto& by_task = rates[row.get_count("nb")];
    for (const std::string& task : row.get_keys()) {
      if (task != "nb") by_task[task] = row.get_positive_number(task);
    }
  }
}

toml::table write_device(const std::pair<const DeviceKey, Rates>& device) {
  toml::array rows;
  for (const auto& [nb, by_task] : device.second) {
    toml::table row{{"nb", nb}};
    row.insert(by_task.begin(), by_task.end());
    rows.push_back(make_inline(row));
  }
  const auto& [name, core_count, routine] = device.first;
  return toml::table{{"name", name}, {"cores", core_count}, {"routine", routine}, {"rates", rows}};
}

void read_node(const TableReader& reader, MachineProfile& machine) {
  reader.reject_unknown_keys({"gpus", "start_seconds", "routine"});
  const std::vector<std::string> devices = reader.get_string_array("gpus");
  if (std::ssize(devices) > max_gpus) reader.reject("gpus", format_text("has more than {} entries", max_gpus));
  if (machine.nodes.contains(devices)) reader.reject("gpus", "appears twice");
  NodeProfile& node = machine.nodes[devices];
  if (reader.contains("start_seconds")) node.start_seconds = reader.get_positive_number("start_seconds");
  node.tables = read_tables(reader, [&](const TableReader& plan) {
    if (plan.contains("shares") && plan.get_integer_array("shares", 0, 100).size() > devices.size() + 1)
      plan.reject("shares", "has more entries than the CPU and this node's gpus");
    if (plan.contains("vendor") && plan.get_string("vendor") != cuda::vendor_name)
      plan.reject("vendor", "must be cusolver under machine.node");
  });
}

toml::table write_node(const std::pair<const std::vector<std::string>, NodeProfile>& node) {
  toml::table table{{"gpus", to_toml_array(node.first)}};
  if (node.second.start_seconds > 0) table.insert("start_seconds", node.second.start_seconds);
  write_tables(table, node.second.tables);
  return table;
}

template <class Enum>
Enum read_enum(const TableReader& reader, std::string_view key, std::initializer_list<Enum> values) {
  const auto names = values | std::views::transform([](Enum value) { return to_string(value); });
  const auto found = std::ranges::find(names, reader.get_string(key));
  if (found == names.end()) reader.reject(key, format_text("must be one of {:n}", names));
  return *found.base();
}

}  // namespace

std::string read_routine_name(const TableReader& reader) {
  if (!Shape::parse(reader.get_string("name"))) reader.reject("name", "must be a routine such as dgetrf");
  return reader.get_string("name");
}

TunedPlan read_plan(const TableReader& reader, int core_count) {
  reader.reject_unknown_keys({"n", "workers", "nb", "ib", "panel_workers", "scheduler", "vendor", "vendor_threads",
                              "crossover", "shares", "streams", "saves", "inversion", "gflops"});
  const auto read_count = [&](const char* key, int fallback, int max_count) {
    if (!reader.contains(key)) return fallback;
    if (reader.get_count(key) > max_count) reader.reject(key, format_text("must be at most {}", max_count));
    return reader.get_count(key);
  };
  TunedPlan plan{.n = reader.get_count("n"),
                 .workers = read_count("workers", core_count, core_count),
                 .nb = reader.get_count("nb"),
                 .crossover = reader.get_boolean("crossover"),
                 .streams = read_count("streams", 0, max_streams)};
  if (reader.contains("ib")) plan.ib = reader.get_count("ib");
  plan.panel_workers = read_count("panel_workers", plan.workers, core_count);
  if (reader.contains("scheduler"))
    plan.scheduler =
        read_enum(reader, "scheduler", {Scheduler::locality, Scheduler::priority, Scheduler::static_cyclic});
  if (reader.contains("vendor")) {
    plan.vendor = reader.get_string("vendor");
    plan.vendor_threads = read_count("vendor_threads", core_count, core_count);
  }
  if (reader.contains("shares")) {
    const auto weights = reader.get_integer_array("shares", 0, 100);
    plan.shares.cpu = weights[0];
    std::ranges::copy(weights | std::views::drop(1) | std::views::take(max_gpus), plan.shares.gpus.begin());
    if (!plan.shares.uses_gpus()) reader.reject("shares", "must have a positive GPU weight after the CPU's");
  }
  if (reader.contains("inversion"))
    plan.inversion = read_enum(reader, "inversion", {Inversion::lu, Inversion::gauss_jordan});
  if (reader.contains("gflops")) plan.gflops = reader.get_positive_number("gflops");
  if (reader.contains("saves")) plan.saves = reader.get_positive_number("saves");
  return plan;
}

toml::table to_toml(const TunedPlan& plan) {
  toml::table table{{"n", plan.n}, {"workers", plan.workers}, {"nb", plan.nb}};
  if (plan.ib != 0) table.insert("ib", plan.ib);
  if (plan.panel_workers != plan.workers) table.insert("panel_workers", plan.panel_workers);
  if (plan.scheduler != Scheduler::locality) table.insert("scheduler", to_string(plan.scheduler));
  if (!plan.vendor.empty()) table.insert("vendor", plan.vendor);
  if (!plan.vendor.empty()) table.insert("vendor_threads", plan.vendor_threads);
  if (plan.crossover) table.insert("crossover", true);
  if (plan.shares.uses_gpus()) {
    std::vector<int> weights{plan.shares.cpu};
    weights.append_range(plan.shares.gpus);
    while (weights.back() == 0) weights.pop_back();
    table.insert("shares", to_toml_array(weights));
  }
  if (plan.streams != 0) table.insert("streams", plan.streams);
  if (plan.inversion != Inversion::automatic) table.insert("inversion", to_string(plan.inversion));
  if (plan.gflops != 0) table.insert("gflops", plan.gflops);
  if (plan.saves != 0) table.insert("saves", plan.saves);
  return make_inline(table);
}

void ProfileSchema::read_section(const TableReader& reader, Profile& profile) {
  reader.reject_unknown_keys({"cpu", "kernels", "register_blocks", "vendors", "routine", "element", "node"});
  const MachineKey key{reader.get_string("cpu"), reader.get_string("kernels")};
  if (profile.find(key) != nullptr) reader.reject("cpu", "appears twice with kernels = " + key.kernels);
  MachineProfile& machine = profile.find_or_add(key);

  const TableReader blocks = reader.get_table("register_blocks");
  blocks.reject_unknown_keys({"s", "d", "c", "z"});
  for (const std::string& letter : blocks.get_keys()) {
    const TableReader block = blocks.get_table(letter);
    block.reject_unknown_keys({"vectors", "cols"});
    machine.register_blocks[letter[0]] = {block.get_count("vectors"), block.get_count("cols")};
  }
  const TableReader vendors = reader.get_table("vendors");
  for (const std::string& library : vendors.get_keys()) {
    if (library.contains('/') && !library.starts_with('/'))
      vendors.reject(library, "has a key that must be an absolute path, or a name without a directory");
    machine.vendors[library] = vendors.get_string(library);
  }
  machine.tables = read_tables(reader, [&](const TableReader& plan) {
    if (plan.contains("vendor") && !machine.vendors.contains(plan.get_string("vendor")))
      plan.reject("vendor", "is not listed under machine.vendors");
    if (plan.contains("shares")) plan.reject("shares", "is allowed only under machine.node");
  });
  for (const TableReader& device : reader.get_tables("element")) read_device(device, machine);
  for (const TableReader& node : reader.get_tables("node")) read_node(node, machine);
}

toml::array ProfileSchema::write_sections(const Profile& profile) {
  return to_toml_array(profile.machines, [](const MachineProfile& machine) {
    toml::table blocks;
    for (const auto& [letter, block] : machine.register_blocks)
      blocks.insert(std::string{letter}, make_inline(toml::table{{"vectors", block.vectors}, {"cols", block.cols}}));
    toml::table vendors;
    vendors.insert(machine.vendors.begin(), machine.vendors.end());
    toml::table table{
        {"cpu", machine.key.cpu}, {"kernels", machine.key.kernels}, {"register_blocks", blocks}, {"vendors", vendors}};
    write_tables(table, machine.tables);
    if (!machine.device_rates.empty()) table.insert("element", to_toml_array(machine.device_rates, write_device));
    if (!machine.nodes.empty()) table.insert("node", to_toml_array(machine.nodes, write_node));
    return table;
  });
}

}  // namespace tessera
