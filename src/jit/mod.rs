//! The Cranelift back end.

mod adapter;
mod steps;
mod translate;

use std::sync::Arc;

use cranelift_codegen::ir::{AbiParam, Signature, UserFuncName, types};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use oracle_abi::{Code, Model, Precision};
use oracle_dsl::loops::Instruction;
use oracle_runtime::Real;

use adapter::{Jit, Memory};
use translate::Target;

pub type Fault = Box<dyn std::error::Error>;

/// Compiles a model's functions. Their Cranelift IR is added to `listing`.
pub fn compile(
    model: &Model,
    bodies: Vec<Vec<Instruction>>,
    listing: Option<&mut String>,
) -> Result<Code, Fault> {
    Ok(match model.precision {
        Precision::F32 => Code::F32(Arc::new(build::<f32>(model, bodies, listing)?)),
        Precision::F64 => Code::F64(Arc::new(build::<f64>(model, bodies, listing)?)),
    })
}

fn build<T: Real>(
    model: &Model,
    bodies: Vec<Vec<Instruction>>,
    mut listing: Option<&mut String>,
) -> Result<Jit<T>, Fault> {
    let mut flags = settings::builder();
    // The loops arrive optimised. Cranelift's own passes sink arithmetic below all loads, and spill.
    flags.set("opt_level", "none")?;
    flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" })?;
    flags.set("use_colocated_libcalls", "false")?;
    flags.set("enable_probestack", "true")?;
    flags.set("probestack_strategy", "inline")?;
    flags.set("unwind_info", "false")?;
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags))?;
    let has_fma = isa.has_native_fma();

    let mut memory =
        Memory::new(JITModule::new(JITBuilder::with_isa(isa, default_libcall_names())));
    let module = memory.module();
    let (pointer, convention) =
        (module.target_config().pointer_type(), module.target_config().default_call_conv);
    let signature = |arguments| Signature {
        params: vec![AbiParam::new(pointer); arguments],
        returns: Vec::new(),
        call_conv: convention,
    };

    let (mut context, mut scratch, mut ids) =
        (module.make_context(), FunctionBuilderContext::new(), Vec::new());
    for (function, body) in model.program.functions.iter().zip(&bodies) {
        context.func.signature = signature(6);
        let scalar = if size_of::<T>() == 4 { types::F32 } else { types::F64 };
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        translate::function::<T>(&mut builder, Target { pointer, scalar, has_fma }, body);
        builder.finalize(module.target_config());
        if let Some(listing) = &mut listing {
            context.func.name = UserFuncName::testcase(&function.name);
            listing.push_str(&format!("{}\n", context.func.display()));
        }
        let id = module.declare_anonymous_function(&signature(6))?;
        module.define_function(id, &mut context)?;
        module.clear_context(&mut context);
        ids.push(id);
    }
    module.finalize_definitions()?;
    let entries: Vec<*const u8> =
        ids.into_iter().map(|id| module.get_finalized_function(id)).collect();
    // SAFETY: the entries were just compiled from these bodies, for this program and precision.
    Ok(unsafe { Jit::new(memory, &model.program, bodies, &entries) })
}
