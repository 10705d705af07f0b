// Cuts LIBSVM text into indices and words. Arrow then converts the words, correctly rounded.
#pragma once

#include "arrays.hpp"

namespace ngm {

// `text` must end in a line feed. Row i's entries end at ends[i]. Each label and value is copied to
// `characters`, in the order of the text, and word k ends at offsets[k + 1]. Returns the number of
// rows, or -1 if a line is malformed.
int64_t cut_lines(Array<const uint8_t> text, int64_t largest_index, Array<int64_t> ends,
                  Array<int32_t> indices, Array<uint8_t> characters, Array<int64_t> offsets);

}  // namespace ngm
