#include "scanner.hpp"

namespace ngm {
namespace {

bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }
// These are the bytes that Python's bytes.split splits on.
bool is_space(uint8_t byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }
bool ends_word(uint8_t byte) { return is_space(byte) || byte == '#'; }

// The line feed at the end of the text stops every loop here. A method returns false on a fault.
struct Cursor {
  const uint8_t* at;

  // Skips spaces and a comment, and says whether the line has more.
  bool finds_word() {
    while (*at != '\n' && is_space(*at)) ++at;
    if (*at == '#') {
      while (*at != '\n') ++at;
    }
    return *at != '\n';
  }

  bool copy_number(uint8_t*& out) {
    // Older versions of Arrow take no plus sign, and newer ones would take a second.
    if (*at == '+' && (*++at == '+' || *at == '-')) return false;
    while (!ends_word(*at)) *out++ = *at++;
    return true;
  }

  bool skip_query_id() {
    if (*at != 'q') return true;
    if (at[1] != 'i' || at[2] != 'd' || at[3] != ':') return false;
    at += at[4] == '-' ? 5 : 4;
    if (!is_digit(*at)) return false;
    while (is_digit(*at)) ++at;
    return ends_word(*at);
  }

  // Reads "index:". The new index must exceed the old one.
  bool read_index(int64_t& index, int64_t largest) {
    if (!is_digit(*at)) return false;
    int64_t found = 0;
    while (is_digit(*at) && found <= largest) found = 10 * found + (*at++ - '0');
    if (*at != ':' || found <= index || found > largest) return false;
    index = found;
    ++at;
    return true;
  }
};

}  // namespace

int64_t cut_lines(Array<const uint8_t> text, int64_t largest_index, Array<int64_t> ends,
                  Array<int32_t> indices, Array<uint8_t> characters, Array<int64_t> offsets) {
  require(text.size() && text[text.size() - 1] == '\n', "the text must end in a line feed");
  require(largest_index <= INT32_MAX, "an index must fit in 32 bits");
  require(characters.size() >= text.size() && offsets.size() > ends.size() + indices.size(),
          "there is no room for the words");
  size_t rows = 0, entries = 0, words = 0;
  uint8_t* out = characters.data;
  for (Cursor cursor{text.data}; cursor.at < text.data + text.size(); ++cursor.at) {
    if (!cursor.finds_word()) continue;
    require(rows < ends.size(), "there is no room for the rows");
    if (!cursor.copy_number(out)) return -1;
    offsets[++words] = out - characters.data;
    if (cursor.finds_word() && !cursor.skip_query_id()) return -1;
    for (int64_t index = -1; cursor.finds_word();) {
      if (!cursor.read_index(index, largest_index)) return -1;
      require(entries < indices.size(), "there is no room for the entries");
      if (!cursor.finds_word() || !cursor.copy_number(out)) return -1;
      indices[entries++] = int32_t(index);
      offsets[++words] = out - characters.data;
    }
    ends[rows++] = int64_t(entries);
  }
  return int64_t(rows);
}

}  // namespace ngm
