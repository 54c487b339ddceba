// A struct's members as bytes, in their order and without their names. That is many times quicker to read than JSON,
// and is only for data that this very build has written. A struct takes part through a function `fields(auto&,
// Struct&)`.
#pragma once

#include <cstring>
#include <map>
#include <variant>

#include "base/error.hpp"

namespace remand {

class Packing {
 public:
  template <class... Values>
  static std::string pack(const Values&... values) {
    Packing packing;
    return std::move(packing.all(const_cast<Values&>(values)...).written_);
  }
  // Throws for bytes that end too soon.
  template <class... Values>
  static void unpack(std::string_view bytes, Values&... values) {
    Packing packing;
    packing.is_reading_ = true;
    packing.unread_ = bytes;
    packing.all(values...);
  }

  template <class... Values>
  Packing& all(Values&... values) {
    (pass(values), ...);
    return *this;
  }
  // As in `Form`, so that one list of fields serves both.
  Packing& field(std::string_view /*key*/, auto& value) { return all(value); }
  Packing& group(auto& value) { return all(value); }

 private:
  void require(std::size_t bytes) const {
    if (is_reading_ && bytes > unread_.size()) fail(code::damaged, "packed data ends too soon");
  }

  void pass_bytes(void* place, std::size_t size) {
    require(size);
    if (!is_reading_) return static_cast<void>(written_.append(static_cast<const char*>(place), size));
    std::memcpy(place, unread_.data(), size);
    unread_.remove_prefix(size);
  }

  // No item is shorter than a byte.
  std::size_t pass_count(std::size_t count) {
    auto number = static_cast<std::uint32_t>(count);
    pass(number);
    require(number);
    return number;
  }

  template <class Value>
  void pass(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      pass_bytes(&value, sizeof value);
    } else {
      fields(*this, value);
    }
  }
  void pass(std::string& text) {
    text.resize(pass_count(text.size()));
    pass_bytes(text.data(), text.size());
  }
  template <class First, class Second>
  void pass(std::pair<First, Second>& pair) {
    all(const_cast<std::remove_const_t<First>&>(pair.first), pair.second);
  }
  template <class Item>
  void pass(std::vector<Item>& items) {
    items.resize(pass_count(items.size()));
    for (Item& item : items) pass(item);
  }
  template <class Key, class Item>
  void pass(std::map<Key, Item>& items) {
    const std::size_t count = pass_count(items.size());
    for (auto& item : items) pass(item);
    for (std::size_t at = 0; is_reading_ && at < count; ++at) {
      std::pair<Key, Item> item;
      pass(item);
      items.insert(items.end(), std::move(item));
    }
  }
  template <class... Kinds>
  void pass(std::variant<Kinds...>& value) {
    auto index = static_cast<std::uint8_t>(value.index());
    pass(index);
    if (std::uint8_t at = 0; is_reading_) ((at++ == index ? static_cast<void>(value = Kinds()) : void()), ...);
    std::visit([this](auto& chosen) { this->pass(chosen); }, value);
  }

  bool is_reading_ = false;
  std::string written_;
  std::string_view unread_;
};

}  // namespace remand
