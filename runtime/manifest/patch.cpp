#include "manifest/patch.hpp"

#include <algorithm>

#include "base/path.hpp"
#include "manifest/widening.hpp"

namespace remand {
namespace {

bool lists(const Json& list, const Json& item) {
  return std::any_of(list.items().begin(), list.items().end(),
                     [&](const Json& other) { return other.dump() == item.dump(); });
}

Json merged(Json first, const Json& second) {
  if (first.kind() != second.kind()) return second;
  if (first.is(Json::Kind::array)) {
    for (const Json& item : second.items()) {
      if (!lists(first, item)) first.push(item);
    }
  } else if (first.is(Json::Kind::object)) {
    for (const std::string& key : second.keys()) first.set(key, merged(first[key], second[key]));
  } else if (first.text() != "nested" && budget_amount(first) <= budget_amount(second)) {
    return second;
  }
  return first;
}

int reach_in(const Json& mount) {
  const auto& names = mount_mode_names();
  const auto mode = std::find(names.begin(), names.end(), mount["mode"].text());
  return mode == names.end() ? 0 : reach_of(static_cast<MountMode>(mode - names.begin()));
}

// Joining two lists at once would also grant their cross product.
bool differ_in_one_list_at_most(const Json& first, const Json& second) {
  if (first.keys() != second.keys()) return false;
  std::size_t differences = 0;
  for (const std::string& key : first.keys()) {
    if (first[key].dump() != second[key].dump()) differences += first[key].is(Json::Kind::array) ? 1 : 2;
  }
  return differences <= 1;
}

}  // namespace

void Patch::add_egress(const Json& entry) {
  for (Json& known : egress_) {
    if (entry.is(Json::Kind::string) ? known.text() != entry.text() : !differ_in_one_list_at_most(known, entry))
      continue;
    known = merged(known, entry);
    return;
  }
  egress_.push_back(entry);
}

void Patch::add(const Json& grant) {
  for (const std::string& key : grant.keys()) {
    if (!contains({"egress", "mounts", "secrets"}, key)) {
      rest_.set(key, merged(rest_[key], grant[key]));
      continue;
    }
    for (const Json& entry : grant[key].items()) {
      if (key == "egress") add_egress(entry);
      if (key == "secrets") secrets_[entry["name"].text()] = merged(secrets_[entry["name"].text()], entry);
      if (key != "mounts") continue;
      Json& known = mounts_.emplace(entry["path"].text(), entry).first->second;
      if (reach_in(entry) > reach_in(known)) known = entry;
    }
  }
}

Json Patch::to_json() const {
  Json patch = Json::object();
  const auto put = [&](std::string_view key, const Json& entry) {
    patch.set(key, merged(patch[key], Json::array().push(entry)));
  };
  for (const auto& [path, mount] : mounts_) {
    const auto holds_it = [&, &inner = path, &entry = mount](const auto& outer) {
      return is_below(inner, outer.first) && reach_in(outer.second) >= reach_in(entry) &&
             entry.find("source") == nullptr && outer.second.find("source") == nullptr;
    };
    if (std::none_of(mounts_.begin(), mounts_.end(), holds_it)) put("mounts", mount);
  }
  for (const Json& entry : egress_) put("egress", entry);
  for (const auto& [name, secret] : secrets_) put("secrets", secret);
  return patch.merge(rest_);
}

}  // namespace remand
