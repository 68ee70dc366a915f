#include "cluster/given_gpus.h"

#include <algorithm>
#include <set>

#include "model/gpu_ids.h"

namespace gl::cluster {
namespace {

using Gpus = std::vector<size_t>;

/// The entries as numbers, if all are.
std::optional<std::vector<int>> numbers_of(const Claim& claim) {
  std::vector<int> numbers;
  for (const std::string& entry : claim.entries) {
    const auto number = to_integer<int>(entry);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

bool is_within(const Gpus& some, const Gpus& all) {
  return std::all_of(some.begin(), some.end(),
                     [&](size_t gpu) { return std::count(all.begin(), all.end(), gpu) > 0; });
}

/// Whether they name GPUs in the same way, and have none in common.
bool plainly_differ(const Claim& one, const Claim& other) {
  for (const std::string& a : one.entries) {
    for (const std::string& b : other.entries) {
      const bool differ = a.starts_with("GPU-") && b.starts_with("GPU-")
                              ? !lower(a).starts_with(lower(b)) && !lower(b).starts_with(lower(a))
                              : !one.is_mask && !other.is_mask && to_integer<int>(a) &&
                                    to_integer<int>(b) && a != b;
      if (!differ) return false;
    }
  }
  return !one.entries.empty() && !other.entries.empty();
}

/// The claim's entries by local ordinal; none if only the driver could tell that.
Strings in_order_of(const Claim& first, const Claim& claim, bool in_slurm) {
  if (claim.entries.size() != first.entries.size()) return {};
  if (&claim == &first || claim.entries.size() == 1) return claim.entries;
  const auto mask = numbers_of(first);
  auto granted = numbers_of(claim);
  if (!in_slurm || !mask || !granted) return {};
  if (std::is_permutation(mask->begin(), mask->end(), granted->begin())) return first.entries;
  std::sort(granted->begin(), granted->end());
  Strings entries;
  for (const int ordinal : *mask) {
    if (ordinal < 0 || ordinal >= std::ssize(*granted)) return {};
    entries.push_back(std::to_string((*granted)[ordinal]));
  }
  return entries;
}

class Resolver {
 public:
  Resolver(const Variables& variables, Inventory inventory)
      : variables_(variables),
        inventory_(std::move(inventory)),
        gpus_(inventory_.gpus),
        claims_(read_claims(variables, inventory_.amd)),
        scheduler_(find_scheduler_job(variables)) {}

  Result<GivenGpus> resolve() {
    given_ = {{.source = scheduler_.name.empty() ? "environment" : scheduler_.name,
               .job = scheduler_.job,
               .simulated = inventory_.simulated},
              {},
              inventory_.amd};
    for (size_t i = 0; i < gpus_.size(); ++i) {
      if (gpus_[i].opens != false) open_.push_back(i);
    }
    // Kubernetes says "void" when it passes GPUs in by other means.
    if (has_files() && !open_.empty())
      std::erase_if(claims_,
                    [](const Claim& one) { return one.is_runtimes() && one.entries.empty(); });
    if (gpus_.empty() && !claims_.empty()) return without_driver();
    const auto gpus = claims_.empty() ? by_device_files() : by_claims();
    if (!gpus) return pass_on(gpus);
    for (const size_t gpu : *gpus) add(gpus_[gpu].names);
    if (std::any_of(gpus->begin(), gpus->end(),
                    [this](size_t gpu) { return gpus_[gpu].names.index == kUnknownNumber; }))
      given_.own.notes.emplace_back(
          "the host's indices cannot be known from here, as its other GPUs are hidden");
    if (claims_.empty() || !claims_.front().is_mask ||
        claims_.front().variable == "GPU_DEVICE_ORDINAL" || order_in_doubt_)
      given_.missing_mask = mask_for(*gpus);
    return given_;
  }

 private:
  void add(const GpuNames& names) {
    given_.own.gpus.push_back({static_cast<int>(given_.own.gpus.size()), names});
  }

  [[nodiscard]] bool has_files() const {
    return std::any_of(gpus_.begin(), gpus_.end(),
                       [](const SeenGpu& gpu) { return gpu.opens.has_value(); });
  }

  [[nodiscard]] bool has_slices() const {
    return std::any_of(gpus_.begin(), gpus_.end(), [](const SeenGpu& gpu) { return gpu.slice; });
  }

  [[nodiscard]] std::string claimed_variables() const {
    return join(claims_, " and ", [](const Claim& claim) { return claim.variable; });
  }

  /// Whether the driver leaves some of the host's GPUs out of its list.
  [[nodiscard]] bool are_some_hidden() const {
    return std::any_of(gpus_.begin(), gpus_.end(), [this](const SeenGpu& gpu) {
      return gpu.names.index != &gpu - gpus_.data();
    });
  }

  [[nodiscard]] std::string mask_for(const Gpus& gpus) const {
    return join(gpus, ",", [&](size_t gpu) {
      return has_slices()
                 ? gpus_[gpu].names.uuid
                 : std::to_string(std::find(open_.begin(), open_.end(), gpu) - open_.begin());
    });
  }

  Result<Gpus> by_device_files() {
    const bool some_closed = open_.size() < gpus_.size();
    const auto counted_by_slurm = variables_.find("SLURM_GPUS_ON_NODE");
    if (!some_closed && counted_by_slurm != variables_.end() && counted_by_slurm->second != "0")
      return fail(Code::kNotFound,
                  "Slurm has counted this job's GPUs, but not said which they are; ask an admin to "
                  "give their files in gres.conf");
    if (gpus_.empty() && inventory_.has_open_files)
      return fail(
          Code::kNotFound,
          "some GPU's device file can be opened, but which GPUs those are cannot be known: {}",
          inventory_.last_error);
    if (!some_closed && (scheduler_.name == "slurm" || scheduler_.name == "htcondor")) {
      given_.own.how = "its variables, which name none";
      return Gpus();
    }
    if (!some_closed && !are_some_hidden() && scheduler_.name == "gridengine") {
      return fail(Code::kNotFound,
                  "Grid Engine has not said which GPUs are this job's; ask an admin to set up "
                  "'gpu-lease sge prolog'");
    }
    if (scheduler_.name.empty() && !has_files())
      return fail(Code::kNotFound,
                  "this is not inside a job; try 'gpu-lease run -- gpu-lease ids'");
    given_.own.how = "the device files that can be opened";
    if (scheduler_.name.empty()) given_.own.source = "devices";
    if (scheduler_.name.empty() && !some_closed)
      given_.own.notes.emplace_back(
          "no scheduler's job was found, so these may be in use by others");
    if (gpus_.empty()) given_.own.notes.push_back(inventory_.last_error);
    return open_;
  }

  /// Where other GPUs are hidden, the driver renumbers the visible ones. A claim with one number
  /// for each visible GPU, some of them beyond the driver's numbers, tells their indices on the
  /// host.
  void notice_hidden_gpus(const Claim& claim) {
    auto numbers = numbers_of(claim);
    if (claim.is_mask || !numbers || numbers->size() != gpus_.size() ||
        std::set(numbers->begin(), numbers->end()).size() != gpus_.size())
      return;
    const auto in_sight = [this](int index) {
      return std::any_of(gpus_.begin(), gpus_.end(),
                         [&](const SeenGpu& gpu) { return gpu.names.index == index; });
    };
    if (std::all_of(numbers->begin(), numbers->end(), in_sight)) return;
    // Slurm's numbers need not be indices, so the kernel's word goes before them.
    if (claim.is_slurms() && !inventory_.simulated && !inventory_.amd && !in_sight(kUnknownNumber))
      return;
    std::sort(numbers->begin(), numbers->end());
    std::vector<int> minors;
    for (const SeenGpu& gpu : gpus_) minors.push_back(gpu.names.minor);
    const bool count_files = claim.is_slurms() && minors != *numbers &&
                             std::is_permutation(minors.begin(), minors.end(), numbers->begin());
    for (size_t i = 0; i < gpus_.size(); ++i)
      gpus_[i].names.index = count_files ? kUnknownNumber : (*numbers)[i];
  }

  void rename(Claim& claim, const Gpus& gpus) const {
    claim.entries.clear();
    for (const size_t gpu : gpus) claim.entries.push_back(gpus_[gpu].names.uuid);
  }

  /// Slurm's numbers are places in its gres.conf. They are indices if Slurm found the GPUs itself,
  /// minors if the file lists them in order, and anything with MIG. A fence or UUIDs tell which.
  void identify_slurms_gpus(Claim& grant) const {
    const auto numbers = numbers_of(grant);
    const Claim& first = claims_.front();
    const auto masked = first.is_mask ? gpus_of(first) : Gpus();
    const bool fenced = open_.size() < gpus_.size() || are_some_hidden();
    const bool by_uuid = first.is_mask && !numbers_of(first);
    if (!numbers || numbers->empty() || !masked || (!fenced && !by_uuid)) return;
    if (const auto by_index = gpus_of(grant); by_index && is_within(*masked, *by_index)) return;
    Gpus by_minor;
    std::copy_if(open_.begin(), open_.end(), std::back_inserter(by_minor), [&](size_t gpu) {
      return !gpus_[gpu].slice &&
             std::count(numbers->begin(), numbers->end(), gpus_[gpu].names.minor) > 0;
    });
    if (by_minor.size() == numbers->size() && is_within(*masked, by_minor)) {
      rename(grant, by_minor);
    } else if (has_slices() && by_uuid && masked->size() <= numbers->size()) {
      rename(grant, *masked);
    } else if (fenced && !masked->empty() && open_.size() <= numbers->size()) {
      rename(grant, open_);
    }
  }

  /// Gives UUIDs to the container runtime's names for MIG slices, GPU:SLICE and MIG-GPU-UUID/GI/CI.
  void identify_slices(Claim& grant) const {
    bool names_slices = false;
    for (std::string& entry : grant.entries) {
      const Strings parts = split(entry, ":");
      const auto index = parts.size() == 2 ? to_integer<int>(parts[0]) : std::nullopt;
      auto before = index ? to_integer<size_t>(parts[1]) : std::nullopt;
      names_slices = names_slices || before || entry.starts_with("MIG-GPU-");
      for (size_t gpu = 0; before && gpu < gpus_.size(); ++gpu) {
        if (!gpus_[gpu].slice || gpus_[gpu].names.index != index || (*before)-- > 0) continue;
        entry = gpus_[gpu].names.uuid;
        break;
      }
    }
    // In a container the driver lists the granted slices alone, so their numbers no longer count.
    if (names_slices && !gpus_of(grant) && grant.entries.size() == open_.size())
      rename(grant, open_);
  }

  [[nodiscard]] Result<Gpus> gpus_of(const Claim& claim) const {
    std::vector<GpuNames> names;
    for (const SeenGpu& gpu : gpus_) names.push_back(gpu.names);
    Gpus gpus;
    for (const std::string& entry : claim.entries) {
      const size_t ordinal =
          claim.is_mask ? to_integer<size_t>(entry).value_or(SIZE_MAX) : SIZE_MAX;
      const auto by_file = std::find_if(names.begin(), names.end(),
                                        [&](const GpuNames& one) { return one.path == entry; });
      Result<size_t> gpu =
          by_file != names.end() ? Result<size_t>(by_file - names.begin()) : find_gpu(entry, names);
      if (ordinal < open_.size()) {
        gpu = open_[ordinal];
      } else if (ordinal != SIZE_MAX) {
        gpu = fail(Code::kUsage, "only {} can be opened from here", counted(open_.size(), "GPU"));
      }
      if (gpu && std::count(gpus.begin(), gpus.end(), *gpu) > 0)
        gpu = fail(Code::kUsage, "it names one GPU twice");
      if (gpu && gpus_[*gpu].opens == false)
        gpu = fail(Code::kUsage, "{} cannot be opened from here", names[*gpu].path);
      if (!gpu)
        return fail(Code::kUsage, "{} does not fit this machine: {}", claim.shown(),
                    gpu.error().message);
      gpus.push_back(*gpu);
    }
    return gpus;
  }

  /// Where there are no device files to try, a fence shows as a mask of 0 to n-1 beside a grant of
  /// n GPUs.
  void notice_fence(const Claim& grant) {
    const auto ordinals = numbers_of(claims_.front());
    auto granted = gpus_of(grant);
    if (has_files() || grant.is_mask || !claims_.front().is_mask || !ordinals || !granted ||
        granted->empty() || ordinals->size() != granted->size())
      return;
    if (*std::max_element(ordinals->begin(), ordinals->end()) >= std::ssize(*ordinals) ||
        scheduler_.name != "slurm")
      return;
    std::sort(granted->begin(), granted->end());
    open_ = *granted;
  }

  /// Unless it is told otherwise, CUDA counts from the fastest GPU.
  [[nodiscard]] bool is_order_in_doubt(const Claim& claim) const {
    const auto order = variables_.find("CUDA_DEVICE_ORDER");
    if (inventory_.amd || !claim.is_mask || claim.entries.empty() || !numbers_of(claim) ||
        (order != variables_.end() && order->second == "PCI_BUS_ID"))
      return false;
    return std::any_of(open_.begin(), open_.end(), [this](size_t gpu) {
      return gpus_[gpu].model != gpus_[open_.front()].model;
    });
  }

  Result<Gpus> by_claims() {
    for (const Claim& claim : claims_) notice_hidden_gpus(claim);
    for (Claim& claim : claims_) {
      if (claim.is_slurms()) identify_slurms_gpus(claim);
      if (claim.is_runtimes()) identify_slices(claim);
    }
    for (const Claim& claim : claims_) notice_fence(claim);
    const Claim& first = claims_.front();
    order_in_doubt_ = is_order_in_doubt(first);
    if (order_in_doubt_ && claims_.back().is_mask && scheduler_.name != "slurm") {
      return fail(Code::kNotFound,
                  "which GPUs {} means cannot be known, as they differ and CUDA counts from the "
                  "fastest; set CUDA_DEVICE_ORDER=PCI_BUS_ID",
                  first.shown());
    }
    if (order_in_doubt_)
      given_.own.notes.emplace_back(
          "the GPUs differ, so CUDA will use these only with CUDA_DEVICE_ORDER=PCI_BUS_ID");
    auto gpus = gpus_of(first);
    if (!gpus) return gpus;
    for (const Claim& other : claims_) {
      auto theirs = gpus_of(other);
      if (!theirs) return theirs;
      // A launcher may narrow the mask to one task's GPUs.
      if (is_within(*gpus, *theirs) &&
          (gpus->size() == theirs->size() || (first.is_mask && !gpus->empty())))
        continue;
      return contradiction(first, other);
    }
    given_.own.how = claimed_variables();
    return gpus;
  }

  static Failure contradiction(const Claim& one, const Claim& other) {
    return fail(Code::kUsage, "{} and {} name different GPUs; leave both as the scheduler set them",
                one.shown(), other.shown());
  }

  /// Without a driver, only what the variables themselves say is known.
  Result<GivenGpus> without_driver() {
    const Claim& first = claims_.front();
    for (size_t i = 0; i < first.entries.size(); ++i) add({kUnknownNumber, "", kUnknownNumber});
    for (const Claim& claim : claims_) {
      for (const Claim& other : claims_) {
        if (claim.entries.empty() != other.entries.empty() || plainly_differ(claim, other))
          return contradiction(claim, other);
      }
      if (claim.entries.size() < first.entries.size()) return contradiction(first, claim);
      const Strings entries = in_order_of(first, claim, scheduler_.name == "slurm");
      for (size_t i = 0; i < entries.size(); ++i) {
        GpuNames& names = given_.own.gpus[i].names;
        constexpr size_t kWholeUuid = 40;
        if (!claim.is_mask) names.index = to_integer<int>(entries[i]).value_or(names.index);
        if (entries[i].size() == kWholeUuid) names.uuid = entries[i];
      }
    }
    given_.own.how = claimed_variables();
    if (!first.entries.empty())
      given_.own.notes.push_back("their other names cannot be known: " + inventory_.last_error);
    return given_;
  }

  const Variables& variables_;
  Inventory inventory_;
  std::vector<SeenGpu>& gpus_;
  std::vector<Claim> claims_;
  SchedulerJob scheduler_;
  Gpus open_;
  bool order_in_doubt_ = false;
  GivenGpus given_;
};

}  // namespace

Result<GivenGpus> find_given_gpus(const Variables& variables, Inventory inventory) {
  const std::vector<Variables> readings = possible_readings(variables);
  auto given = Resolver(readings.front(), inventory).resolve();
  if (given || readings.size() == 1) return given;
  auto other = Resolver(readings.back(), std::move(inventory)).resolve();
  return other ? other : given;
}

}  // namespace gl::cluster
