// One launch as a program, so that AddressSanitizer sees each tensor as an allocation of its own.
// In: blocks, threads, argument count; then for each argument its size, its value and, for a
// tensor, its length in bytes (otherwise -1) and contents. Out: the tensors' contents.
#pragma once

static int64_t read_word() {
  int64_t word;
  if (fread(&word, sizeof word, 1, stdin) != 1) abort();
  return word;
}

int main() {
  constexpr int MAX_ARGUMENTS = 64, ALIGNMENT = 16;
  uint64_t values[MAX_ARGUMENTS];
  int64_t lengths[MAX_ARGUMENTS];
  char sizes[MAX_ARGUMENTS + 1] = {};
  const int64_t blocks = read_word(), threads = read_word(), count = read_word();
  for (int i = 0; i < count; ++i) {
    sizes[i] = read_word(), values[i] = read_word(), lengths[i] = read_word();
    if (lengths[i] < 0) continue;
    const size_t skew = values[i] % ALIGNMENT;  // a misaligned view stays misaligned
    char* copy = static_cast<char*>(malloc(skew + lengths[i])) + skew;
    if (int64_t(fread(copy, 1, lengths[i], stdin)) != lengths[i]) abort();
    values[i] = reinterpret_cast<uint64_t>(copy);
  }
  const int outcome = launch(blocks, threads, values, sizes);
  for (int i = 0; i < count; ++i)
    if (lengths[i] > 0) fwrite(reinterpret_cast<char*>(values[i]), 1, lengths[i], stdout);
  return outcome;
}
