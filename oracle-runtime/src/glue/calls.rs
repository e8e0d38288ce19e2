//! Safe calls of the kernels: each checks its buffers against what its shape reaches.

use fearless_simd::Level;
use oracle_abi::{Activation, Addend, Buffer, Form, KernelCall, Map, Product, SLACK, System, Task};

use crate::{MapKernel, ProductKernel, Real, SystemKernel};

/// The kernel calls of one model.
pub struct Kernels<T> {
    calls: Vec<Prepared<T>>,
    level: Level,
}

struct Prepared<T> {
    kernel: Kernel<T>,
    operands: [(Buffer, usize); 4],
    /// The least length of each buffer: this much, and that much for each count above 1.
    needs: [(usize, usize); 4],
}

enum Kernel<T> {
    Product(ProductKernel<T>, Product),
    Map(MapKernel<T>, Map),
    System(SystemKernel<T>, System),
}

/// Sizes, offsets and counts stay below this, so that no reach overflows.
const LARGEST: usize = 1 << (usize::BITS / 2 - 2);

/// How many values lie from the first element to the last, given each axis's length and step.
fn span(axes: &[(usize, usize)]) -> usize {
    let reach = |&(length, step): &(usize, usize)| {
        assert!((1..LARGEST).contains(&length) && step < LARGEST);
        (length - 1) * step
    };
    1 + axes.iter().map(reach).sum::<usize>()
}

/// What a product reaches of `a`, `b`, `bias` and `c`.
fn product_reach(shape: &Product, count: usize) -> [usize; 4] {
    let Product { rows, a_row, a_depth, b_step, c_row, .. } = *shape;
    let (columns, depth) = (shape.columns.given(count), shape.depth.given(count));
    let (along, result) = ((columns, 1), span(&[(rows, c_row), (columns, 1)]));
    let [a, b, c] = match shape.form {
        Form::Broadcast => {
            [span(&[(rows, a_row), (depth, a_depth)]), span(&[(depth, b_step), along]), result]
        }
        Form::Dots => {
            [span(&[(rows, a_row), (depth, 1)]), span(&[(columns, b_step), (depth, 1)]), result]
        }
        Form::Outer => [
            span(&[(rows, a_row), along]),
            span(&[(depth, b_step), along]),
            span(&[(rows * depth, c_row), along]),
        ],
        Form::Copy => [span(&[(rows, a_row), (columns, a_depth)]), 0, result],
    };
    let is_sloped = shape.activation.is_some_and(Activation::is_slope);
    assert!(shape.activation.is_none_or(|activation| shape.form == Form::Broadcast
        && match activation {
            _ if is_sloped => shape.addend == Addend::Nothing,
            Activation::Relu => shape.addend == Addend::RowBias,
            _ => (shape.addend, a_depth) == (Addend::ColumnBias, 1),
        }));
    let bias = match shape.addend {
        _ if is_sloped => result,
        Addend::RowBias => rows,
        Addend::ColumnBias => columns,
        Addend::Nothing | Addend::Accumulate => 0,
    };
    [a, b, bias, c]
}

impl<T: Real> Prepared<T> {
    fn new(call: &KernelCall) -> Self {
        let (kernel, operands, [one, two]) = match *call {
            KernelCall::Product(shape, operands) => (
                Kernel::Product(T::product_kernel(&shape), shape),
                operands,
                [1, 2].map(|count| product_reach(&shape, count)),
            ),
            KernelCall::System(shape, operands) => {
                assert!(shape.size.max(shape.stride) < 1 << 16);
                (Kernel::System(T::system_kernel(), shape), operands, [shape.lengths(); 2])
            }
            KernelCall::Map(shape, [x, y, result]) => (
                Kernel::Map(T::map_kernel(&shape), shape),
                [x, y, x, result],
                [1, 2].map(|count| {
                    [span(&[(shape.rows, shape.stride), (shape.columns.given(count), 1)]); 4]
                }),
            ),
        };
        // Every reach is linear in the count.
        let mut needs = [(0, 0); 4];
        for (place, (buffer, offset)) in operands.into_iter().enumerate() {
            let (fixed, each) = &mut needs[buffer as usize];
            assert!(offset < LARGEST && two[place] - one[place] < LARGEST);
            *fixed = (*fixed).max(offset + one[place] + SLACK);
            *each = (*each).max(two[place] - one[place]);
        }
        Prepared { kernel, operands, needs }
    }
}

impl<T: Real> Kernels<T> {
    pub(super) fn new(calls: &[KernelCall]) -> Self {
        Kernels { calls: calls.iter().map(Prepared::new).collect(), level: Level::new() }
    }

    #[inline(always)]
    pub fn level(&self) -> Level {
        self.level
    }

    /// Runs a call, and says whether a search must go on. The remark is for those who read the generated code.
    #[inline(always)]
    pub fn run(&self, _remark: &str, call: usize, buffers: [&mut [T]; 4], count: usize) -> bool {
        let Prepared { kernel, operands, needs } = &self.calls[call];
        let fits =
            |place: usize| buffers[place].len() >= needs[place].0 + needs[place].1 * (count - 1);
        assert!((1..LARGEST).contains(&count) && fits(0) & fits(1) & fits(2) & fits(3));
        let count = match kernel {
            Kernel::System(_, System { task: Task::Fetch { .. }, .. }) => {
                buffers[operands[0].0 as usize].len() - operands[0].1
            }
            _ => count,
        };
        let [shared, frame, work, sums] = buffers;
        let starts =
            [shared.as_mut_ptr(), frame.as_mut_ptr(), work.as_mut_ptr(), sums.as_mut_ptr()];
        let at = |place: usize| starts[operands[place].0 as usize].wrapping_add(operands[place].1);
        // SAFETY: each kernel has its own shape, and the buffers hold all that it reaches.
        unsafe {
            match kernel {
                Kernel::Product(kernel, shape) => kernel(shape, count, at(0), at(1), at(2), at(3)),
                Kernel::Map(kernel, shape) => kernel(shape, count, at(0), at(1), at(3)),
                Kernel::System(kernel, shape) => {
                    return kernel(shape, count, at(0), at(1), at(2), at(3)) != 0;
                }
            }
        }
        false
    }
}
