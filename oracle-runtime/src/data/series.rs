//! A column of numbers that copies of a sheet can share, until one of them changes its own.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Writing to one that is owned takes no atomic operation, which a predictor could not afford.
#[derive(Clone)]
pub enum Series {
    Owned(Vec<f64>),
    Shared(Arc<Vec<f64>>),
}

impl Series {
    pub fn share(&mut self) {
        *self = Series::Shared(Arc::new(std::mem::take(self).into()));
    }
}

impl Default for Series {
    fn default() -> Series {
        Series::Owned(Vec::new())
    }
}

impl From<Vec<f64>> for Series {
    fn from(numbers: Vec<f64>) -> Series {
        Series::Owned(numbers)
    }
}

impl From<Series> for Vec<f64> {
    fn from(series: Series) -> Vec<f64> {
        match series {
            Series::Owned(numbers) => numbers,
            Series::Shared(numbers) => Arc::unwrap_or_clone(numbers),
        }
    }
}

impl Deref for Series {
    type Target = Vec<f64>;

    #[inline]
    fn deref(&self) -> &Vec<f64> {
        match self {
            Series::Owned(numbers) => numbers,
            Series::Shared(numbers) => numbers,
        }
    }
}

impl DerefMut for Series {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<f64> {
        match self {
            Series::Owned(numbers) => numbers,
            Series::Shared(numbers) => Arc::make_mut(numbers),
        }
    }
}
