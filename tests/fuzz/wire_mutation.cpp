// Mutates Protobuf's wire format. Bytes that parse as a message are taken for one.
#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <cstring>
#include <limits>
#include <map>

#include "fuzz/target.h"

namespace graphmill::fuzz {
namespace {

using Field = google::protobuf::UnknownField;
using Fields = google::protobuf::UnknownFieldSet;
// The numbers of the last few fields that lead to a place.
using Path = std::uint32_t;

constexpr size_t max_name_bytes = 48;

Path path_to(Path parent, const Field& field) {
  return (parent << 8) + field.number();
}

// The bytes may be the elements of a tensor.
std::string with_odd_element(std::string bytes, Random& random) {
  const size_t width = one_in(2, random) ? 4 : 8;
  if (bytes.size() < width) return mutate_bytes(bytes);
  const std::int64_t value = odd_integer(0, random);
  std::memcpy(&bytes[random() % (bytes.size() / width) * width], &value, width);
  return bytes;
}

class MessageMutator {
 public:
  explicit MessageMutator(Random& random) : random_(random) {}

  std::string mutate(const std::string& bytes, Path path) {
    static std::map<Path, Pool> fields_seen;
    Fields fields;
    if (!fields.ParseFromString(bytes) || fields.empty()) return mutate_leaf(bytes, path);
    const int index = static_cast<int>(random_() % fields.field_count());
    Field& field = *fields.mutable_field(index);
    Fields one;
    one.AddField(field);
    fields_seen[path].add(serialise(one), random_);
    note_names(fields);
    switch (random_() % 20) {
      case 0:
        fields.DeleteSubrange(index, 1);
        break;
      case 1:
        fields.MergeFrom(one);
        break;
      case 2:
        return bytes + fields_seen[path].any(random_);
      default:
        mutate_field(field, path_to(path, field));
    }
    return serialise(fields);
  }

 private:
  static std::string serialise(const Fields& fields) {
    std::string bytes;
    fields.SerializeToString(&bytes);
    return bytes;
  }

  // Those of the message and of its children, so that a node can be wired to its neighbours.
  void note_names(const Fields& fields, bool with_children = true) {
    for (int count = 0; count < 4 && !fields.empty(); ++count) {
      const Field& field = fields.field(static_cast<int>(random_() % fields.field_count()));
      if (field.type() != Field::TYPE_LENGTH_DELIMITED) continue;
      Fields children;
      if (children.ParseFromString(field.length_delimited())) {
        if (with_children) note_names(children, false);
      } else if (field.length_delimited().size() <= max_name_bytes) {
        names_.add(field.length_delimited(), random_);
      }
    }
  }

  void mutate_field(Field& field, Path path) {
    using Limits = std::numeric_limits<float>;
    constexpr float reals[] = {0, -1, 0.5, 3, 1e-40F, 1e10, -1e30, Limits::infinity(), Limits::quiet_NaN()};
    if (field.type() == Field::TYPE_VARINT)
      field.set_varint(odd_integer(static_cast<std::int64_t>(field.varint()), random_));
    if (field.type() == Field::TYPE_FIXED32)
      field.set_fixed32(std::bit_cast<std::uint32_t>(pick(reals, random_)));
    if (field.type() == Field::TYPE_LENGTH_DELIMITED)
      field.set_length_delimited(mutate(field.length_delimited(), path));
  }

  std::string mutate_leaf(const std::string& bytes, Path path) {
    static std::map<Path, Pool> values_seen;
    values_seen[path].add(bytes, random_);
    if (one_in(3, random_)) return values_seen[path].any(random_);
    if (one_in(2, random_)) return names_.any(random_);
    return one_in(3, random_) ? mutate_bytes(bytes) : with_odd_element(bytes, random_);
  }

  Random& random_;
  Pool names_;
};

}  // namespace

std::string mutate_message(const std::string& bytes, Random& random) {
  return one_in(20, random) ? mutate_bytes(bytes) : MessageMutator(random).mutate(bytes, 0);
}

}  // namespace graphmill::fuzz
