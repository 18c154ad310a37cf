// Internal, compiled once per SIMD target: the dropout mask.
#if defined(NEARHOP_OPS_EPILOGUE_DROPOUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_EPILOGUE_DROPOUT_INL_H
#undef NEARHOP_OPS_EPILOGUE_DROPOUT_INL_H
#else
#define NEARHOP_OPS_EPILOGUE_DROPOUT_INL_H
#endif

#include <nearhop/ops/epilogue/dropout_hash.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// dropout_hash::draw(), for a vector of positions.
class DropoutMask {
 public:
  explicit DropoutMask(const EpilogueArgs& args)
      : key_(args.dropout > 0 ? static_cast<std::uint64_t>(*args.dropout_key) : 0),
        threshold_(dropout_hash::threshold(args.dropout)),
        scale_(dropout_hash::scale(args.dropout)) {}

  double threshold() const { return threshold_; }
  double scale() const { return scale_; }

  /// 0 or scale(), for the elements from `position` on.
  template <class D>
  HWY_INLINE hn::Vec<D> factors(D d, std::uint64_t position) const {
    const hn::Rebind<std::uint32_t, D> du;
    const auto first = hn::Set(du, dropout_hash::low(position));
    const auto counter = hn::Add(first, hn::Iota(du, 0));
    const auto minus_carry = hn::VecFromMask(du, hn::Lt(counter, first));
    return factors(d, counter, hn::Sub(hn::Set(du, upper_of(position)), minus_carry),
                   splat(d, threshold_), splat(d, scale_));
  }

  /// The same in its parts, for a loop that keeps them in registers. `counter` has the lower halves
  /// of the positions.
  template <class D, class Words>
  HWY_INLINE hn::Vec<D> factors(D d, Words counter, Words upper, hn::Vec<D> threshold,
                                hn::Vec<D> scale) const {
    using namespace dropout_hash;
    const hn::Rebind<std::uint32_t, D> du;
    auto x = hn::Mul(hn::Xor(counter, hn::Set(du, low(key_))), hn::Set(du, kFirstFactor));
    x = hn::Mul(hn::Add(hn::Xor(x, hn::ShiftRight<16>(x)), upper), hn::Set(du, kSecondFactor));
    x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(du, kThirdFactor));
    const auto draw = hn::BitCast(hn::Rebind<std::int32_t, D>(), hn::ShiftRight<32 - kBits>(x));
    if constexpr (sizeof(hn::TFromD<D>) == sizeof(float)) {
      return hn::IfThenElseZero(hn::Ge(hn::ConvertTo(d, draw), threshold), scale);
    } else {
      return hn::IfThenElseZero(hn::Ge(hn::PromoteTo(d, draw), threshold), scale);
    }
  }
  std::uint32_t upper_of(std::uint64_t position) const {
    return dropout_hash::low(key_ >> 32U) + dropout_hash::low(position >> 32U);
  }

 private:
  std::uint64_t key_;
  double threshold_;
  double scale_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
