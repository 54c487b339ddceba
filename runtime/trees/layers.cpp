#include "trees/layers.hpp"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "trees/copy.hpp"

namespace remand {
namespace {

const Strings& mask_kind_names() {
  static const Strings names{"hidden", "replaced", "mount_point", "ancestor"};
  return names;
}

const Strings& layer_kind_names() {
  static const Strings names{"overlay", "copy", "own"};
  return names;
}

template <class Kind>
Kind kind_in(const Json& item, const Strings& names) {
  const auto found = std::find(names.begin(), names.end(), item["kind"].text());
  if (found == names.end()) fail(code::damaged, "a layer's record is damaged");
  return static_cast<Kind>(found - names.begin());
}

Dir make_owned(const Dir& parent, const std::string& name, std::optional<IdPair> owner) {
  Dir made = parent.make_child(name);
  if (owner && ::fchown(made.number(), owner->user, owner->group) != 0)
    fail_errno("cannot hand the writable layer to the sandbox");
  return made;
}

void create_overlay(const Layer& layer, const Dir& folder, std::optional<IdPair> owner) {
  make_owned(folder, "work", owner);
  // The overlay's root takes its mode from here.
  const Dir upper = make_owned(folder, "upper", owner);
  Status source{};
  if (::stat(layer.source.c_str(), &source) != 0 || ::fchmod(upper.number(), source.st_mode & 07777) != 0) {
    fail_errno("cannot prepare the layer over ", printable(layer.source));
  }
}

std::string create_copy(const Layer& layer, const Dir& folder, std::optional<IdPair> owner) {
  return run_in_child([&]() -> std::string {
    raise_descriptor_limit();
    gain_owner_capabilities();
    const Strings left_out = copy_layer(layer, folder, owner);
    if (left_out.empty()) return "";
    return cat("the copy leaves out ", counted(left_out.size(), "path"), " that you may not read, such as ",
               printable(left_out[0]));
  });
}

}  // namespace

bool can_hold_overlay(const Dir& folder) {
  return ::fgetxattr(folder.number(), "user.overlay.opaque", nullptr, 0) >= 0 || errno != EOPNOTSUPP;
}

Strings create_layers(const Dir& sandbox, const std::vector<Layer>& layers, std::optional<IdPair> owner) {
  Strings warnings;
  if (layers.empty()) return warnings;
  const Dir all = make_owned(sandbox, layers_folder_name, owner);
  for (std::size_t at = 0; at < layers.size(); ++at) {
    const Dir folder = make_owned(all, cat(at), owner);
    if (layers[at].kind == Layer::Kind::overlay) {
      create_overlay(layers[at], folder, owner);
    } else if (layers[at].kind == Layer::Kind::own) {
      continue;
    } else if (std::string warning = create_copy(layers[at], folder, owner); !warning.empty()) {
      warnings.push_back(std::move(warning));
    }
  }
  return warnings;
}

bool holds_hidden(const Layer& layer, const std::string& folder) {
  const std::string prefix = folder.empty() ? "" : folder + '/';
  for (auto at = layer.mask.lower_bound(prefix); at != layer.mask.end() && at->first.starts_with(prefix); ++at) {
    if (at->second.kind == MaskEntry::Kind::hidden && at->second.mode != 0) return true;
  }
  return false;
}

Json to_json(const std::vector<Layer>& layers) {
  Json list = Json::array();
  for (const auto& layer : layers) {
    Json mask = Json::array();
    for (const auto& [path, entry] : layer.mask) {
      mask.push(
          Json::object({{"kind", mask_kind_names().at(static_cast<std::size_t>(entry.kind))}, {"mode", entry.mode}})
              .set_bytes("path", path)
              .set_bytes("content", entry.content));
    }
    list.push(Json::object({{"kind", layer_kind_names().at(static_cast<std::size_t>(layer.kind))},
                            {"reviewed", layer.reviewed},
                            {"source_inode", cat(layer.source_inode)},
                            {"mask", mask}})
                  .set_bytes("source", layer.source)
                  .set_bytes("only", layer.only)
                  .set_bytes("inside", layer.inside));
  }
  return list;
}

std::vector<Layer> layers_from_json(const Json& list) {
  std::vector<Layer> layers;
  for (const auto& item : list.items()) {
    Layer layer{kind_in<Layer::Kind>(item, layer_kind_names()),
                item.bytes("source"),
                item.bytes("only"),
                item["reviewed"].boolean(),
                {},
                item.bytes("inside")};
    if (const Json* inode = item.find("source_inode")) layer.source_inode = parse_number(inode->text()).value_or(0);
    for (const auto& entry : item["mask"].items()) {
      layer.mask[entry.bytes("path")] = {kind_in<MaskEntry::Kind>(entry, mask_kind_names()),
                                         static_cast<mode_t>(entry["mode"].integer()), entry.bytes("content")};
    }
    layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace remand
