//! The parts of generated code that are the same for every model.

/// Calls a generated function with the processor's widest instructions.
#[doc(hidden)]
#[macro_export]
macro_rules! glue_widely {
    ($function:ident, $kernels:ident, $call:ident) => {{
        fn at<S: $crate::glue::Simd>(simd: S, kernels: &Kernels<Real>, call: &mut Call<'_, Real>) {
            simd.vectorize(
                #[inline(always)]
                move || {
                    let Call { shared, frame, work, sums, count } = call;
                    $function(Lanes::new(simd), kernels, shared, frame, work, sums, *count)
                },
            )
        }
        $crate::at_level!($kernels.level(), simd => at(simd, $kernels, $call))
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! glue_record {
    ($name:ident: $($field:ident)*) => {
        #[automatically_derived]
        #[allow(unused)]
        impl $crate::Record for $name {
            fn zeros(_: usize) -> ::std::boxed::Box<Self> {
                ::core::default::Default::default()
            }

            fn width(&self) -> usize {
                0 $(+ $crate::glue::Numbers::slice(&self.$field).len())*
            }

            #[inline]
            fn for_each(&self, mut __visit: impl ::core::ops::FnMut(f64)) {
                $($crate::glue::Numbers::slice(&self.$field).iter().for_each(|&__number| __visit(__number));)*
            }

            #[inline]
            fn fill_with(&mut self, mut __next: impl ::core::ops::FnMut() -> f64) {
                $($crate::glue::Numbers::slice_mut(&mut self.$field).fill_with(&mut __next);)*
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! glue_parameters {
    ($name:ident: $($field:ident = $key:literal)*) => {
        #[automatically_derived]
        #[allow(unused)]
        impl $crate::Parameters for $name {
            fn from_values(__values: &$crate::Values) -> Self {
                Self { $($field: $crate::glue::Field::named(__values, $key)),* }
            }
        }

        #[automatically_derived]
        #[allow(unused)]
        impl ::core::convert::From<$name> for $crate::Init {
            fn from(__parameters: $name) -> Self {
                let __tensors = [$((
                    ::std::string::String::from($key),
                    $crate::glue::Field::tensor(&__parameters.$field),
                )),*];
                $crate::Values(__tensors.into()).into()
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! glue_model {
    ($name:ident: $parameters:ty, $inputs:ty, $outputs:ty, $state:ty) => {
        #[automatically_derived]
        impl $crate::Model for $name {
            type Parameters = $parameters;
            type Inputs = $inputs;
            type Outputs = $outputs;
            type State = $state;

            fn executable(&self) -> &$crate::Executable {
                &self.0
            }

            fn settings_mut(&mut self) -> &mut $crate::Settings {
                $crate::Model::settings_mut(&mut self.0)
            }
        }

        #[automatically_derived]
        impl ::core::default::Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}
