//! The kernels against plain loops and libm, at every level that this processor has.

use fearless_simd::{Level, Simd};
use oracle_abi::{Activation, Addend, Form, Map, Product, SLACK, Size, Transcendental};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{map, product_kernel};
use crate::Real;

fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Simd::level));
    levels
}

/// Small whole numbers, whose sums are exact in any order, then NaN wherever a kernel overreads.
fn operand<T: Real>(random: &mut Pcg64, length: usize) -> Vec<T> {
    let values = (0..length).map(|_| T::of(f64::from(random.random_range(-8..=8))));
    values.chain([T::of(f64::NAN); SLACK]).collect()
}

fn check_product<T: Real>(
    level: Level,
    form: Form,
    addend: Addend,
    [rows, columns, depth]: [usize; 3],
) {
    let random = &mut Pcg64::seed_from_u64((rows * 10_000 + columns * 100 + depth) as u64);
    let c_row =
        if addend == Addend::Accumulate { columns } else { columns.next_multiple_of(SLACK) };
    let (a_row, a_depth, b_step) =
        if form == Form::Dots { (depth, 1, depth) } else { (1, rows, columns) };
    let slopes = [Activation::TanhSlope, Activation::GivenSlope, Activation::ReluSlope];
    let activation = match (form, addend) {
        (Form::Broadcast, Addend::Nothing) => {
            slopes.get((rows + depth + columns / 12) % 4).copied()
        }
        (Form::Broadcast, Addend::RowBias) if depth % 2 == 0 => Some(Activation::Relu),
        _ => None,
    };
    let shape = Product {
        activation,
        form,
        addend,
        rows,
        columns: Size::Fixed(columns),
        depth: if depth % SLACK == 0 { Size::Count } else { Size::Fixed(depth) },
        a_row,
        a_depth,
        b_step,
        c_row,
    };
    let [a, b, bias] = [rows * depth, depth * columns, columns.max(rows * c_row)]
        .map(|length| operand::<T>(random, length));
    let before = operand::<T>(random, rows * c_row + SLACK);
    let mut c = before.clone();
    // SAFETY: each operand has its size and its slack.
    unsafe {
        product_kernel(level, &shape)(
            &shape,
            depth,
            a.as_ptr(),
            b.as_ptr(),
            bias.as_ptr(),
            c.as_mut_ptr(),
        )
    };

    for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
        let right = |k| b[if form == Form::Dots { j * b_step + k } else { k * b_step + j }];
        let start = match addend {
            Addend::Nothing => T::ZERO,
            Addend::RowBias => bias[i],
            Addend::ColumnBias => bias[j],
            Addend::Accumulate => before[i * c_row + j],
        };
        let expected = start + (0..depth).map(|k| a[i * a_row + k * a_depth] * right(k)).sum::<T>();
        let expected = expected
            * match activation {
                Some(Activation::TanhSlope) => T::ONE - bias[i * c_row + j] * bias[i * c_row + j],
                Some(Activation::Relu) => T::from(expected > T::ZERO),
                Some(Activation::ReluSlope) => T::from(bias[i * c_row + j] > T::ZERO),
                Some(_) => bias[i * c_row + j],
                None => T::ONE,
            };
        assert_eq!(
            c[i * c_row + j],
            expected,
            "{level:?} {shape:?} with {columns} columns, at {i}, {j}"
        );
    }
    let past = rows * c_row..rows * c_row + SLACK;
    assert_eq!(c[past.clone()], before[past], "{shape:?} wrote past its result");
}

#[test]
fn products_match_plain_loops_at_every_remainder() {
    let addends = [Addend::Nothing, Addend::RowBias, Addend::ColumnBias, Addend::Accumulate];
    for level in levels() {
        for (rows, long) in (1..=14).flat_map(|rows| (1..=82).map(move |long| (rows, long))) {
            let (short, addend) = (1 + (rows + long) % 9, addends[(rows + long / 3) % 4]);
            for (form, sizes) in
                [(Form::Broadcast, [rows, long, short]), (Form::Dots, [rows, short, long])]
            {
                check_product::<f64>(level, form, addend, sizes);
                check_product::<f32>(level, form, addend, sizes);
            }
        }
    }
}

#[test]
fn one_lane_applies_its_activation() {
    let activations = [
        (Activation::Tanh, FUNCTIONS[2].1),
        (Activation::Sigmoid, FUNCTIONS[3].1),
        (Activation::Softplus, FUNCTIONS[4].1),
    ];
    let random = &mut Pcg64::seed_from_u64(3);
    for (level, columns) in
        levels().into_iter().flat_map(|level| (2..=50).map(move |columns| (level, columns)))
    {
        let ((activation, reference), depth) = (activations[columns % 3], 1 + columns % 5);
        let [a, b, bias, mut c] =
            [depth, depth * columns, columns, columns].map(|length| operand::<f64>(random, length));
        let shape = Product {
            form: Form::Broadcast,
            addend: Addend::ColumnBias,
            activation: Some(activation),
            rows: 1,
            columns: Size::Fixed(columns),
            depth: Size::Fixed(depth),
            a_row: 0,
            a_depth: 1,
            b_step: columns,
            c_row: 0,
        };
        // SAFETY: each operand has its size and its slack.
        unsafe {
            product_kernel(level, &shape)(
                &shape,
                1,
                a.as_ptr(),
                b.as_ptr(),
                bias.as_ptr(),
                c.as_mut_ptr(),
            )
        };
        for j in 0..columns {
            let expected =
                reference(bias[j] + (0..depth).map(|k| a[k] * b[k * columns + j]).sum::<f64>());
            assert!((c[j] - expected).abs() <= 1e-15 * expected.abs(), "{shape:?} at {j}");
        }
    }
}

#[test]
fn outer_products_stay_in_their_lanes() {
    let (rows, depth, stride) = (3, 5, 32);
    let random = &mut Pcg64::seed_from_u64(1);
    let [a, b, before] =
        [rows, depth, rows * depth].map(|slots| operand::<f64>(random, slots * stride));
    let (columns, addend) = (Size::Count, Addend::Accumulate);
    let shape = Product {
        activation: None,
        form: Form::Outer,
        addend,
        rows,
        columns,
        depth: Size::Fixed(depth),
        a_row: stride,
        a_depth: 0,
        b_step: stride,
        c_row: stride,
    };
    for level in levels() {
        let mut c = before.clone();
        // SAFETY: each operand has its size and its slack.
        unsafe {
            product_kernel(level, &shape)(
                &shape,
                16,
                a.as_ptr(),
                b.as_ptr(),
                a.as_ptr(),
                c.as_mut_ptr(),
            )
        };
        for at in 0..rows * depth * stride {
            let (slot, lane) = (at / stride, at % stride);
            let added = if lane < 16 {
                a[slot / depth * stride + lane] * b[slot % depth * stride + lane]
            } else {
                0.0
            };
            assert_eq!(c[at], before[at] + added);
        }
    }
}

type Reference = fn(f64) -> f64;

const FUNCTIONS: [(Transcendental, Reference); 12] = [
    (Transcendental::Exp, libm::exp),
    (Transcendental::Log, libm::log),
    (Transcendental::Tanh, libm::tanh),
    (Transcendental::Sigmoid, |x| libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs()))),
    (Transcendental::Softplus, |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs()))),
    (Transcendental::Sin, libm::sin),
    (Transcendental::Cos, libm::cos),
    (Transcendental::Atan, libm::atan),
    (Transcendental::Tan, libm::tan),
    (Transcendental::Sinh, libm::sinh),
    (Transcendental::Cosh, libm::cosh),
    (Transcendental::Erf, libm::erf),
];

fn check_map<T: Real>(level: Level, arguments: &[f64], rows: usize, columns: usize) {
    let stride = columns.next_multiple_of(SLACK);
    let x: Vec<T> =
        arguments.iter().cycle().take(rows * stride + SLACK).map(|&x| T::of(x)).collect();
    for (function, reference) in FUNCTIONS {
        let mut y = vec![T::ZERO; x.len()];
        let shape = Map { function, rows, columns: Size::Fixed(columns), stride };
        // SAFETY: both buffers have the runs and their slack.
        unsafe {
            map::kernel(level, &shape)(&shape, columns, x.as_ptr(), x.as_ptr(), y.as_mut_ptr())
        };
        for at in (0..rows * stride).filter(|at| at % stride < columns) {
            assert!(
                is_close(y[at], reference(x[at].f64())),
                "{level:?} {function:?}({:e}) = {:e}",
                x[at],
                y[at]
            );
        }
    }
}

fn is_close<T: Real>(found: T, expected: f64) -> bool {
    let (found, expected) = (found.f64(), T::of(expected).f64());
    let tolerance = 4.0 * T::EPSILON * expected.abs().max(T::MIN_POSITIVE);
    expected.is_finite() && (found - expected).abs() <= tolerance
        || found == expected
        || found.is_nan() && expected.is_nan()
}

#[test]
fn functions_match_libm_over_the_whole_range() {
    let random = &mut Pcg64::seed_from_u64(2);
    let edges =
        [0.0, 5e-324, 1e-310, 1e-45, 1e-40, 1.0, 88.7, 88.8, 103.9, 709.78, 709.79, 745.1, 746.0];
    let mut arguments =
        [&edges[..], &[f64::MAX, f32::MAX.into(), f64::INFINITY, f64::NAN]].concat();
    arguments.extend((1..400).map(|turns| f64::from(turns) * std::f64::consts::FRAC_PI_2));
    for decades in [1.0, 3.0, 9.0, 45.0, 308.0] {
        arguments.extend((0..4000).map(|_| 10f64.powf(random.random_range(-decades..decades))));
    }
    arguments.extend(arguments.clone().iter().map(|x| -x));
    for level in levels() {
        check_map::<f64>(level, &arguments, 1, arguments.len());
        check_map::<f32>(level, &arguments, 1, arguments.len());
    }
}

#[test]
fn functions_cover_every_remainder() {
    let arguments: Vec<f64> = (0..97).map(|i| f64::from(i) / 7.0 - 3.0).collect();
    for level in levels() {
        for (rows, columns) in (1..=9).flat_map(|rows| (1..=66).map(move |columns| (rows, columns)))
        {
            check_map::<f64>(level, &arguments, rows, columns);
            check_map::<f32>(level, &arguments, rows, columns);
        }
    }
}

#[test]
fn powers_match_libm() {
    fn check<T: Real>(level: Level) {
        let random = &mut Pcg64::seed_from_u64(4);
        let edges =
            [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 1e-310, 1e-40, 1e300, f64::INFINITY, f64::NAN];
        let mut pairs: Vec<[f64; 2]> = edges.iter().flat_map(|&x| edges.map(|y| [x, y])).collect();
        for decades in [0.3, 3.0, 40.0, 308.0] {
            pairs.extend((0..10_001).map(|_| {
                [10f64.powf(random.random_range(-decades..decades)), random.random_range(-5.0..5.0)]
            }));
        }
        let [x, y] = [0, 1].map(|side| {
            Vec::from_iter(pairs.iter().map(|pair| T::of(pair[side])).chain([T::ZERO; SLACK]))
        });
        let (shape, mut found) = (
            Map { function: Transcendental::Pow, rows: 1, columns: Size::Count, stride: 1 },
            x.clone(),
        );
        // SAFETY: each buffer has the run and its slack.
        unsafe {
            map::kernel(level, &shape)(
                &shape,
                pairs.len(),
                x.as_ptr(),
                y.as_ptr(),
                found.as_mut_ptr(),
            )
        };
        for at in 0..pairs.len() {
            assert!(
                is_close(found[at], libm::pow(x[at].f64(), y[at].f64())),
                "{level:?} {:e}^{:e} = {:e}",
                x[at],
                y[at],
                found[at]
            );
        }
    }
    levels().into_iter().for_each(check::<f64>);
    levels().into_iter().for_each(check::<f32>);
}

#[test]
fn weight_gradients_of_wide_layers_match_plain_loops() {
    for (level, columns) in
        levels().into_iter().flat_map(|level| (16..100).map(move |columns| (level, columns)))
    {
        let sizes = [64 + columns % 7, columns, SLACK * (1 + columns % 13)];
        check_product::<f64>(level, Form::Dots, Addend::Accumulate, sizes);
        check_product::<f32>(level, Form::Dots, Addend::Accumulate, sizes);
    }
}
