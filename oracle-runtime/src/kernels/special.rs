//! The functions in lanes that are built from the elementary ones.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, SQRT_2};

use fearless_simd::Simd;

use super::pack::Pack;
use crate::Real;

/// `erf(x) / x` in `x²` up to 1, interpolated at Chebyshev nodes; for `f64`, and for `f32`.
#[allow(clippy::approx_constant, reason = "the first is 2 / sqrt(pi) only within the error")]
const ERF_NEAR: [&[f64]; 2] = [
    &[
        1.1283791670955126,
        -0.37612638903183543,
        0.11283791670945006,
        -0.02686617064323777,
        0.0052239776071164225,
        -0.0008548325975389692,
        0.00012055294904839707,
        -1.492473690741966e-05,
        1.6447424703317362e-06,
        -1.6208483801871705e-07,
        1.3720064546777686e-08,
        -7.795898827002142e-10,
    ],
    &[
        1.1283791261787373,
        -0.37612343775327806,
        0.11280316652505075,
        -0.02671505423226643,
        0.004921762027877231,
        -0.0005648059865503044,
    ],
];
/// The same for `erfc(x) exp(x²)` in `(x - 2) / (x + 2)`, for `x` from 1 to 6.
const ERF_FAR: [&[f64]; 2] = [
    &[
        0.25539567631050575,
        -0.4271858474139585,
        0.24165819424246585,
        -0.07897858101570611,
        0.0037328924043978336,
        0.006997461736971578,
        -0.00084714325299195,
        -0.0009819769411038642,
        4.355558686575482e-05,
        0.00017435947400205157,
        2.7527175557227246e-05,
        -2.7562209161129353e-05,
        -1.3998283772784976e-05,
        1.3058577122278017e-06,
        4.011749647325067e-06,
        1.272567661840228e-06,
        -1.1352571477273627e-06,
    ],
    &[
        0.25539570549376617,
        -0.4271859338497961,
        0.24165393283122974,
        -0.07897178769468824,
        0.0038249967077246634,
        0.006843287054642167,
        -0.0013484752313763994,
    ],
];

/// -1/3, 1/5, ...
const ARCTANGENT: [f64; 20] = {
    let (mut series, mut k) = ([0.0; 20], 0);
    while k < series.len() {
        series[k] = if k % 2 == 0 { -1.0 } else { 1.0 } / (2 * k + 3) as f64;
        k += 1;
    }
    series
};

impl<S: Simd, T: Real, const N: usize> Pack<S, T, N> {
    /// Up to here, `cosh` cannot overflow on its way.
    pub const COSH_LIMIT: f64 = 80.0;
    /// A larger exponent would magnify the error of the logarithm too much.
    const POWER_LIMIT: f64 = 4.0;

    #[inline(always)]
    pub fn cosh(self) -> Self {
        let growth = self.abs().exp();
        growth.mul_add(self.splat(0.5), self.splat(0.5) / growth)
    }

    #[inline(always)]
    pub fn erf(self) -> Self {
        let (one, x) = (self.splat(1.0), self.abs().clamp(0.0, 6.0));
        let near = self * (x * x).polynomial(ERF_NEAR[usize::from(!Self::DOUBLE)]);
        let far = one
            - (-(x * x)).exp()
                * ((x - 2.0) / (x + 2.0)).polynomial(ERF_FAR[usize::from(!Self::DOUBLE)]);
        x.if_below(one, near, self.if_below(one, -far, far))
    }

    /// The angle from the nearest of 0, 45 and 90 degrees has a short series.
    #[inline(always)]
    pub fn atan(self) -> Self {
        let (x, one) = (self.abs(), self.splat(1.0));
        let [low, high] = [self.splat(SQRT_2 - 1.0), self.splat(SQRT_2 + 1.0)];
        let r = x.if_below(low, x, x.if_below(high, x - one, -one))
            / x.if_below(low, one, x.if_below(high, x + one, x));
        let base = x.if_below(
            low,
            self.splat(0.0),
            x.if_below(high, self.splat(FRAC_PI_4), self.splat(FRAC_PI_2)),
        );
        let series = (r * r).polynomial(&ARCTANGENT[..if Self::DOUBLE { 20 } else { 8 }]);
        let angle = base + (r * r * r).mul_add(series, r);
        self.if_below(self.splat(0.0), -angle, angle)
    }

    /// NaN unless the base is positive and normal, the exponent small, and the result far from the ends of the range.
    /// The base's power of 2 is raised exactly, so its size costs no accuracy.
    #[inline(always)]
    pub fn ordinary_power(self, exponent: Self) -> Self {
        let (n, rest) = self.split_exponent();
        let leading = exponent + Self::ROUNDER / 1024.0 - Self::ROUNDER / 1024.0;
        let whole = (leading * n).round_times(1.0);
        let fraction = (exponent - leading).mul_add(n, leading * n - whole);
        let power =
            fraction.mul_add(self.splat(LN_2), exponent * rest.log_near_one(self.splat(0.0))).exp()
                * whole.two_to();
        let (nan, most) = (self.splat(f64::NAN), self.splat(T::MAX_EXPONENT as f64 - 8.0));
        let power = n.abs().if_below(most, whole.abs().if_below(most, power, nan), nan);
        exponent.abs().if_below(
            self.splat(Self::POWER_LIMIT),
            self.splat(0.0).if_below(self, power, nan),
            nan,
        )
    }
}
