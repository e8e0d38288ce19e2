//! What generated Rust is written in. It changes with the generator, and is no public interface.

mod calls;
mod lanes;
mod macros;

use std::sync::Arc;

pub use calls::Kernels;
pub use fearless_simd::Simd;
pub use lanes::{Lanes, Number, Wide, dot};
pub use oracle_abi::Call;
use oracle_abi::{Code, FunctionId, Functions, KernelCall};

pub use crate::Executable;
use crate::Real;
pub use crate::api::{Field, Numbers};
pub use crate::{
    glue_model as model, glue_parameters as parameters, glue_record as record,
    glue_widely as widely,
};

type Dispatch<T> = fn(usize, &Kernels<T>, &mut Call<'_, T>);

struct Generated<T> {
    kernels: Kernels<T>,
    call: Dispatch<T>,
}

impl<T: Real> Functions<T> for Generated<T> {
    fn call(&self, function: FunctionId, mut call: Call<'_, T>) {
        (self.call)(function.0, &self.kernels, &mut call);
    }
}

/// The precisions of generated code.
pub trait Precision: Real {
    fn code(kernels: &[KernelCall], call: Dispatch<Self>) -> Code;
}

impl Precision for f32 {
    fn code(kernels: &[KernelCall], call: Dispatch<f32>) -> Code {
        Code::F32(Arc::new(Generated { kernels: Kernels::new(kernels), call }))
    }
}

impl Precision for f64 {
    fn code(kernels: &[KernelCall], call: Dispatch<f64>) -> Code {
        Code::F64(Arc::new(Generated { kernels: Kernels::new(kernels), call }))
    }
}

/// The release that generated the code, the model, its kernel calls, and the constants that were set.
type Description = (String, oracle_abi::Model, Vec<KernelCall>, Vec<(String, f64)>);

pub fn executable<T: Precision>(description: &str, source: &str, call: Dispatch<T>) -> Executable {
    let (_, model, kernels, constants) = read(description);
    Executable::new(model, T::code(&kernels, call), source.to_owned(), constants)
}

fn read(description: &str) -> Description {
    let own: Option<Description> = serde_json::from_str(description).ok();
    own.filter(|(release, ..)| release == env!("CARGO_PKG_VERSION"))
        .expect("another release of ml-oracle generated this code: run `orc build` again")
}
