//! The points of each domain.

use oracle_abi::{Domain, Model, Points, Term};

use super::{Binding, Layout};
use crate::data::{Dataset, Labels, Sheet};

/// A sheet of its own with all its points, or else the rows of the data.
pub struct Extent(Option<(Sheet, Vec<u32>)>);

/// Quasi-random points in a box, axis by axis.
pub fn spread_over(ranges: &[[f64; 2]], count: usize) -> Vec<Vec<f64>> {
    let axis = |(axis, &[lower, upper]): (u32, &[f64; 2])| {
        let share = |point| f64::from(sobol_burley::sample(point, axis, 0));
        (0..count as u32).map(|point| lower + (upper - lower) * share(point)).collect()
    };
    (0..).zip(ranges).map(axis).collect()
}

impl Extent {
    pub fn new(model: &Model, points: &Points, data: &Dataset, layout: &Layout) -> Extent {
        let sheet = match points {
            Points::Rows => return Extent(None),
            Points::Box(ranges) => {
                Sheet::of_columns(spread_over(ranges, model.settings.points), model.settings.points)
            }
            Points::Required(_) => Sheet::default(),
            Points::Groups(parameter) => {
                let grouping = layout.grouping(&model.parameters[*parameter]);
                let count = data.sheet.groups[grouping].names.len();
                let mut sheet = Sheet::of_columns(Vec::new(), count);
                sheet.groups = vec![
                    Labels { names: Vec::new(), codes: (0..count as u32).collect() };
                    grouping + 1
                ];
                sheet
            }
        };
        Extent::of(sheet)
    }

    pub fn of(sheet: Sheet) -> Extent {
        let points = (0..sheet.len() as u32).collect();
        Extent(Some((sheet, points)))
    }

    /// The sheet, and its points or experiments. A batch limits only the rows.
    pub fn points<'s>(
        &'s self,
        binding: &'s Binding,
        batch: Option<&'s [u32]>,
    ) -> (&'s Sheet, &'s [u32]) {
        match &self.0 {
            Some((sheet, points)) => (sheet, points),
            None => (&binding.data.sheet, batch.unwrap_or(&binding.units)),
        }
    }

    /// How many cells a term sums.
    pub fn count(&self, data: &Dataset, term: &Term) -> usize {
        let sheet = self.0.as_ref().map_or(&data.sheet, |(sheet, _)| sheet);
        term.cells
            .iter()
            .map(|needed| (0..sheet.len()).filter(|&point| sheet.has(point, needed)).count())
            .sum()
    }
}

impl Binding<'_> {
    /// Roughly the flops of a gradient over some units.
    pub(super) fn cost(&self, domain: &Domain, units: &[u32]) -> f64 {
        let evaluations =
            if domain.stage.states > 0 { 8 * self.rows_in(units) } else { units.len() };
        evaluations as f64 * (6 * self.model.program.shared.active + 200) as f64
    }

    /// How many residuals a Jacobian has, those of missing cells included.
    pub fn residuals(&self) -> usize {
        let of_domain = |(domain, extent): (&Domain, &Extent)| {
            domain.residuals.results * extent.points(self, None).0.len()
        };
        self.model.program.domains.iter().zip(&self.extents).map(of_domain).sum()
    }
}
