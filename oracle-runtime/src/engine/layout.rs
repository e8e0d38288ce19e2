//! The order of all learned values in one vector.
//!
//! The shared values come first. Then, for each `per`, each group's values lie together.

use oracle_abi::{Model, Parameter};

use crate::data::{Dataset, Sheet, groupings};

pub struct Layout {
    pub shared: usize,
    pub length: usize,
    /// Where the groups start that never meet in one row or simulation, and how wide each is.
    /// Least squares eliminates them one by one.
    pub separable: (usize, usize),
    /// For each of a row's `per` values.
    locals: Vec<Local>,
}

#[derive(Clone, Copy, Default)]
struct Local {
    grouping: usize,
    /// Its place in the first group.
    first: usize,
    group_width: usize,
}

impl Layout {
    pub fn new(model: &Model, data: &Dataset) -> Layout {
        let groupings = groupings(model);
        let members = |grouping: usize| {
            let per = groupings[grouping];
            model.parameters.iter().filter(move |parameter| parameter.per.as_ref() == Some(per))
        };
        let width = |grouping: usize| members(grouping).map(Parameter::width).sum::<usize>();
        let size = |grouping: usize| width(grouping) * data.sheet.groups[grouping].names.len();
        let is_separable = |&grouping: &usize| {
            let codes = &data.sheet.groups[grouping].codes;
            model.states.is_empty()
                || data
                    .runs()
                    .into_iter()
                    .all(|run| codes[run].windows(2).all(|pair| pair[0] == pair[1]))
        };
        let last = (0..groupings.len()).filter(is_separable).max_by_key(|&grouping| size(grouping));

        let shared = model.program.shared.parameters;
        let (mut locals, mut length) = (vec![Local::default(); model.program.locals], shared);
        for grouping in (0..groupings.len()).filter(|&grouping| Some(grouping) != last).chain(last)
        {
            let elements = members(grouping)
                .flat_map(|parameter| parameter.offset..parameter.offset + parameter.width());
            let group_width = width(grouping);
            for (first, local) in (length..).zip(elements) {
                locals[local] = Local { grouping, first, group_width };
            }
            length += size(grouping);
        }
        let separable =
            last.map_or((length, 1), |grouping| (length - size(grouping), width(grouping)));
        Layout { shared, length, separable, locals }
    }

    /// The place of one of a row's `per` values.
    #[inline]
    pub fn local(&self, sheet: &Sheet, local: usize, row: usize) -> usize {
        let Local { grouping, first, group_width } = self.locals[local];
        first + sheet.groups[grouping].codes[row] as usize * group_width
    }

    /// The grouping of a parameter with `per`.
    pub fn grouping(&self, parameter: &Parameter) -> usize {
        self.locals[parameter.offset].grouping
    }

    /// Where a parameter's values lie, with the label of each group if it has `per`.
    pub fn places<'d>(
        &self,
        parameter: &Parameter,
        sheet: &'d Sheet,
    ) -> Vec<(Option<&'d str>, std::ops::Range<usize>)> {
        let run = |start: usize| start..start + parameter.width();
        if parameter.per.is_none() {
            return vec![(None, run(parameter.offset))];
        }
        let Local { grouping, first, group_width } = self.locals[parameter.offset];
        let labels = sheet.groups[grouping].names.iter().enumerate();
        labels
            .map(|(group, label)| (Some(label.as_str()), run(first + group * group_width)))
            .collect()
    }
}
