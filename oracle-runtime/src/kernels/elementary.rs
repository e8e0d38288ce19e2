//! Elementary functions in lanes: a range reduction, then a series or one rational function.
//! They are within 4 ulp, and right at 0, infinity, NaN, subnormals and overflow.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use fearless_simd::Simd;

use super::pack::Pack;
use crate::Real;

/// What `f64` loses of ln 2 and of pi.
const LN_2_TAIL: f64 = 2.319_046_813_846_299_6e-17;
const PI_TAIL: f64 = 1.224_646_799_147_353_2e-16;
/// What that loses in turn. It shows near the zeros of the sine.
const PI_REST: f64 = -2.994_769_809_718_339_7e-33;

/// 1/3, 1/5, ...: `atanh(s) = s + s^3 (1/3 + s^2/5 + ...)`.
const ATANH: [f64; 10] = {
    let (mut series, mut k) = ([0.0; 10], 0);
    while k < series.len() {
        series[k] = 1.0 / (2 * k + 3) as f64;
        k += 1;
    }
    series
};

/// The same for `s` up to 1/3, interpolated at Chebyshev nodes.
const ATANH_TO_A_THIRD: [f64; 10] = [
    0.3333333333333333,
    0.20000000000007292,
    0.1428571428355438,
    0.11111111358713932,
    0.09090894718066429,
    0.07692785032479312,
    0.06657072104827468,
    0.06000536404795356,
    0.04400369243072337,
    0.08082022805971766,
];
const SHORT_ATANH_TO_A_THIRD: [f64; 4] = [0.3333332017, 0.2000378032, 0.141183099, 0.1342574901];

/// -1/3!, 1/5!, ...
const SINE: [f64; 10] = {
    let (mut series, mut term, mut k) = ([0.0; 10], 1.0, 0);
    while k < series.len() {
        term /= -(((2 * k + 2) * (2 * k + 3)) as f64);
        series[k] = term;
        k += 1;
    }
    series
};

/// `value` cut to its first `bits` bits, so that its products with small whole numbers are exact.
const fn leading(value: f64, bits: u32) -> f64 {
    f64::from_bits(value.to_bits() >> (53 - bits) << (53 - bits))
}

impl<S: Simd, T: Real, const N: usize> Pack<S, T, N> {
    pub(super) const DOUBLE: bool = T::FRACTION_BITS > 23;
    const HALF_BITS: u32 = T::FRACTION_BITS / 2;
    /// Adding this rounds to a whole number, and leaves that number in the lowest bits.
    pub(super) const ROUNDER: f64 = (3u64 << (T::FRACTION_BITS - 1)) as f64;
    /// Adding this also leaves the exponent's bias there.
    const EXPONENT_ROUNDER: f64 = Self::ROUNDER + T::MAX_EXPONENT as f64;
    const LN_2_HIGH: f64 = leading(LN_2, Self::HALF_BITS);
    const LN_2_LOW: f64 = LN_2 - Self::LN_2_HIGH + LN_2_TAIL;
    /// From here on, `exp(-x)` is 0.
    const UNDERFLOW: f64 = (T::MAX_EXPONENT as f64 + T::FRACTION_BITS as f64 + 4.0) * LN_2;
    /// Up to here, the reduction of a sine's argument is exact.
    pub const SINE_LIMIT: f64 = (1u64 << (Self::HALF_BITS - 2)) as f64;

    /// `tanh(r) = odd / even` up to ln 2 / 4, so that `exp(2r) = (even + odd) / (even - odd)`.
    #[inline(always)]
    fn rational(self) -> (Self, Self) {
        let square = self * self;
        if Self::DOUBLE {
            // Interpolated at Chebyshev nodes, to a relative error of 1e-17.
            let [constant, linear, quadratic, odd] =
                [945.7016313326127, 420.3006910788412, 15.006679517054526, 105.06681396797589];
            let even =
                square.polynomial(&[linear, quadratic]).mul_add(square, self.splat(constant));
            (even, self * (square + odd).mul_add(square, self.splat(constant)))
        } else {
            (square.polynomial(&[15.0, 6.0]), self * (square + 15.0))
        }
    }

    /// 2 to a whole power within the normal range.
    #[inline(always)]
    pub(super) fn two_to(self) -> Self {
        (self + Self::EXPONENT_ROUNDER).shift_bits_left(T::FRACTION_BITS)
    }

    #[inline(always)]
    pub(super) fn round_times(self, factor: f64) -> Self {
        self.mul_add(self.splat(factor), self.splat(Self::ROUNDER)) - Self::ROUNDER
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        let x = self.clamp(-Self::UNDERFLOW, Self::UNDERFLOW);
        let n = x.round_times(LOG2_E);
        let r = n.mul_add(x.splat(-Self::LN_2_LOW), n.mul_add(x.splat(-Self::LN_2_HIGH), x));
        let (even, odd) = (r * 0.5).rational();
        // Two factors reach the subnormals and infinity, which one cannot.
        let half = n.round_times(0.5);
        let first = half.two_to();
        ((odd + odd) / (even - odd)).mul_add(first, first) * (n - half).two_to()
    }

    /// `(exp(2x) - 1) / (exp(2x) + 1)`, with the rational's division folded into this one.
    #[inline(always)]
    pub fn tanh(self) -> Self {
        let (x, rounder) = (self.clamp(-20.0, 20.0), Self::EXPONENT_ROUNDER - 1.0);
        let rounded = x.mul_add(x.splat(2.0 * LOG2_E), x.splat(rounder));
        // The error of one constant grows with its multiple, but tanh flattens much faster.
        let (even, odd) = (rounded - rounder).mul_add(x.splat(-0.5 * LN_2), x).rational();
        let (weight, sum) = (rounded.shift_bits_left(T::FRACTION_BITS) - 0.5, even + odd);
        weight.mul_add(sum, odd) / weight.mul_add(sum, even)
    }

    /// `1 / (1 + exp(-x))` with one division. Both its sides are scaled down, so that neither overflows.
    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let (digits, down) = (f64::from(T::FRACTION_BITS) + 4.0, T::FRACTION_BITS + 12);
        let (power, even, odd) =
            self.clamp(-Self::UNDERFLOW, digits * LN_2).decay(-f64::from(down));
        let one = (even + odd) * ((1u128 << down) as f64).recip();
        one / power.mul_add(even - odd, one)
    }

    /// With `e = exp(-|x|)`, it adds `log(1 + e) = 2 atanh(e / (2 + e))` to the positive part, by one division.
    #[inline(always)]
    pub fn softplus(self) -> Self {
        let (zero, up) = (self.splat(0.0), T::FRACTION_BITS + 12);
        let (power, even, odd) = self.abs().clamp(0.0, Self::UNDERFLOW).decay(f64::from(up));
        let small = power * (even - odd);
        let twice = small / small.mul_add(self.splat(0.5), (even + odd) * (1u128 << up) as f64);
        let square = twice * twice * 0.25;
        let series = if Self::DOUBLE {
            square.polynomial(&ATANH_TO_A_THIRD)
        } else {
            square.polynomial(&SHORT_ATANH_TO_A_THIRD)
        };
        self.if_below(zero, zero, self) + (twice * square).mul_add(series, twice)
    }

    /// `exp(-x) 2^shift = power * (even - odd) / (even + odd)`.
    #[inline(always)]
    fn decay(self, shift: f64) -> (Self, Self, Self) {
        let rounder = Self::EXPONENT_ROUNDER + shift;
        let rounded = self.mul_add(self.splat(-LOG2_E), self.splat(rounder));
        let n = rounded - rounder;
        let r = n.mul_add(self.splat(Self::LN_2_LOW), n.mul_add(self.splat(Self::LN_2_HIGH), self));
        let (even, odd) = (r * 0.5).rational();
        (rounded.shift_bits_left(T::FRACTION_BITS), even, odd)
    }

    #[inline(always)]
    pub fn log(self) -> Self {
        let (zero, infinity) = (self.splat(0.0), self.splat(f64::INFINITY));
        let (least, lift) = (self.splat(T::MIN_POSITIVE), T::FRACTION_BITS + 1);
        let normal = self.if_below(least, self * (1u64 << lift) as f64, self);
        let log = normal.log_of_normal(self.if_below(least, self.splat(-f64::from(lift)), zero));
        let not_positive = self.if_below(zero, self.splat(f64::NAN), -infinity);
        self.if_below(infinity, zero.if_below(self, log, not_positive), self)
    }

    /// The logarithm of this, which is positive and normal, times 2 to the power `shift`.
    #[inline(always)]
    fn log_of_normal(self, shift: Self) -> Self {
        let (n, rest) = self.split_exponent();
        let n = n + shift;
        n.mul_add(self.splat(Self::LN_2_HIGH), rest.log_near_one(n * Self::LN_2_LOW))
    }

    /// A power of 2, and the factor around 1 that remains.
    #[inline(always)]
    pub(super) fn split_exponent(self) -> (Self, Self) {
        let (one, rounder) = (self.splat(1.0), self.splat(Self::ROUNDER));
        // This carries into the exponent from sqrt(2) on, so that the rest lies around 1.
        let biased = self
            .add_bits(one.subtract_bits(self.splat(FRAC_1_SQRT_2)))
            .shift_bits_right(T::FRACTION_BITS);
        let n = biased.add_bits(rounder) - Self::EXPONENT_ROUNDER;
        (n, self.subtract_bits(biased.shift_bits_left(T::FRACTION_BITS)).add_bits(one))
    }

    /// The logarithm of such a factor, plus something small.
    #[inline(always)]
    pub(super) fn log_near_one(self, small: Self) -> Self {
        let f = self - 1.0;
        let s = f / (f + 2.0);
        let square = s * s;
        let rest =
            (square + square) * square.polynomial(&ATANH[..if Self::DOUBLE { 10 } else { 4 }]);
        s.mul_add(rest - f, small) + f
    }

    /// For arguments up to [`Self::SINE_LIMIT`].
    #[inline(always)]
    pub fn sin(self) -> Self {
        let rounded = self.mul_add(self.splat(FRAC_1_PI), self.splat(Self::ROUNDER));
        self.sine_after(rounded - Self::ROUNDER, rounded)
    }

    /// For arguments up to [`Self::SINE_LIMIT`].
    #[inline(always)]
    pub fn cos(self) -> Self {
        let rounded = self.mul_add(self.splat(FRAC_1_PI), self.splat(0.5)) + Self::ROUNDER;
        self.sine_after(rounded - Self::ROUNDER - 0.5, rounded)
    }

    /// The sine of this less `turns` times pi, negated where the last bit of `parity` is set.
    #[inline(always)]
    fn sine_after(self, turns: Self, parity: Self) -> Self {
        let first = leading(PI, Self::HALF_BITS);
        let second = leading(PI - first, Self::HALF_BITS + 1);
        let third = leading(PI - first - second + PI_TAIL, Self::HALF_BITS + 1);
        let mut r = self;
        for part in [first, second, third, PI - first - second - third + PI_TAIL + PI_REST] {
            r = turns.mul_add(self.splat(-part), r);
        }
        let square = r * r;
        let sine =
            (r * square).mul_add(square.polynomial(&SINE[..if Self::DOUBLE { 10 } else { 6 }]), r);
        sine.xor_bits(parity.shift_bits_left(8 * size_of::<T>() as u32 - 1))
    }
}
