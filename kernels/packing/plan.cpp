#include "plan.h"

#include <algorithm>
#include <cerrno>
#include <new>
#include <queue>
#include <vector>

namespace {

struct OpenPack {
  int64_t room;
  int64_t index;

  // The best pack to try is the greatest.
  bool operator<(const OpenPack &other) const {
    return room != other.room ? room < other.room : index > other.index;
  }
};

struct Plan {
  std::vector<std::vector<int64_t>> packs;
  std::vector<int64_t> left_out;
};

Plan make_plan(const int64_t *lengths, int64_t records, int64_t max_tokens, bool greedy,
               int64_t group_size) {
  Plan plan;
  std::priority_queue<OpenPack> open;
  int64_t kept = 0;
  for (int64_t record = 0; record < records; ++record) {
    const int64_t length = lengths[record];
    if (length > max_tokens) {
      plan.left_out.push_back(record);
      continue;
    }
    const bool fits = !open.empty() && open.top().room >= length;
    if (greedy ? kept++ % group_size == 0 : !fits) {
      open = {};
    }
    if (open.empty() || !fits) {
      open.push({max_tokens, static_cast<int64_t>(plan.packs.size())});
      plan.packs.emplace_back();
    }
    const OpenPack pack = open.top();
    open.pop();
    open.push({pack.room - length, pack.index});
    plan.packs[pack.index].push_back(record);
  }
  return plan;
}

} // namespace

int nfc_pack_plan(int64_t *packs, int64_t *order, int64_t *pack_starts, const int64_t *lengths,
                  int64_t records, int64_t max_tokens, NfcPackStrategy strategy,
                  int64_t group_size) {
  const bool greedy = strategy == NFC_PACK_GREEDY;
  const bool known = greedy ? group_size >= 1 : strategy == NFC_PACK_PLAIN;
  const bool missing = !packs || !pack_starts || (records > 0 && !(order && lengths));
  if (!known || missing || records < 0 || max_tokens < 0 ||
      std::any_of(lengths, lengths + records, [](int64_t length) { return length < 0; })) {
    return EINVAL;
  }
  try {
    const Plan plan = make_plan(lengths, records, max_tokens, greedy, group_size);
    int64_t *next = order;
    for (const std::vector<int64_t> &pack : plan.packs) {
      *pack_starts++ = next - order;
      next = std::copy(pack.begin(), pack.end(), next);
    }
    *pack_starts = next - order;
    std::copy(plan.left_out.begin(), plan.left_out.end(), next);
    *packs = static_cast<int64_t>(plan.packs.size());
    return 0;
  } catch (const std::bad_alloc &) {
    return ENOMEM;
  }
}
