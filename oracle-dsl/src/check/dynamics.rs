//! States, and how they start and change.

use oracle_abi::{Column, InputKind, Parameter, Per, Start, State};
use oracle_grammar::{self as syntax, Change, Expr, Statement, Update};
use rustc_hash::FxHashMap;

use super::equations::{UNBOUNDED, element_names};
use super::names::Declaration;
use super::parameters::unbounded;
use super::switches::{self, Switched};
use super::{Checker, Motion, Result, fault};
use crate::diagnostic::plural;
use crate::graph::{Binary, Graph, Id, Leaf, Op, Reads};
use crate::{Diagnostic, limits};

/// What the statements say of each state, in order.
#[derive(Default)]
pub struct Changes {
    states: Vec<Id>,
    bounds: Vec<[f64; 2]>,
    start: Vec<Id>,
    der: Vec<Option<Id>>,
    next: Vec<Option<Id>>,
    jump: Vec<Option<Id>>,
    pub arrivals: Vec<(Id, Id)>,
    pub idling: Vec<Id>,
    /// For each state that rows read: the rate, or else the change over one row.
    pub overall: Vec<Id>,
}

impl Changes {
    /// Adds a state that starts at 0 and changes on arrival at each row.
    pub fn add_recurrent(&mut self, g: &mut Graph, state: Id, arrived: Id) {
        self.states.push(state);
        self.bounds.push(UNBOUNDED);
        self.start.push(g.numbers(0.0, g.width(state)));
        [&mut self.der, &mut self.next, &mut self.jump]
            .into_iter()
            .for_each(|updates| updates.push(None));
        self.arrivals.push((state, arrived));
    }

    pub fn all(&self) -> impl Iterator<Item = Id> {
        let updates = self.der.iter().chain(&self.next).chain(&self.jump).flatten();
        self.start
            .iter()
            .chain(updates)
            .chain(self.arrivals.iter().map(|(_, arrived)| arrived))
            .copied()
    }
}

type Updates<'a> = FxHashMap<(&'a str, usize), &'a Update>;

impl<'a> Checker<'a> {
    pub(super) fn state(&mut self, state: &'a syntax::Variable) -> Result<Id> {
        let [lower, upper] = self.optional_bounds(&state.bounds)?;
        let (offset, width) = (self.model.states.len(), self.width(&state.width)?);
        if offset + width.unwrap_or(1) > limits::RESULTS {
            return fault(
                state.name.span,
                format!("a model has at most {} states", limits::RESULTS),
            );
        }
        let names = element_names(&state.name.text, width);
        self.model.states.extend(names.into_iter().map(|name| State {
            name,
            observed: None,
            has_der: false,
            is_recurrent: false,
            lower,
            upper,
        }));
        Ok(self.graph.leaf(Leaf::State(offset), width.unwrap_or(1)))
    }

    /// `None` for a static model.
    pub(super) fn motion(&mut self) -> Option<Changes> {
        let (mut updates, mut states) = (Updates::default(), Vec::new());
        for statement in self.statements {
            match statement {
                Statement::Update(update) => {
                    self.attempt(|checker| checker.note_update(update, &mut updates));
                }
                Statement::State(state) => states.push(state),
                _ => {}
            }
        }
        if !self.faults.is_empty() {
            return None;
        }
        // Leaves are in the order of their offsets.
        states.sort_by_key(|state| self.values[state.name.text.as_str()].clone().ok());
        let mut changes = Changes::default();
        for &state in &states {
            self.attempt(|checker| checker.changes_of(state, &updates, &mut changes));
        }
        (!states.is_empty()).then_some(changes)
    }

    fn note_update(&self, update: &'a Update, updates: &mut Updates<'a>) -> Result<()> {
        let (name, span) = (update.state.text.as_str(), update.state.span);
        if !matches!(self.declaration(name), Some(Declaration::State(_))) {
            let wrong = Diagnostic::new(span, format!("`{name}` is not a state"))
                .help(format!("declare it, as in `state {name} = 0;`"));
            return Err(wrong.suggest(name, self.names(|it| matches!(it, Declaration::State(_)))));
        }
        if update.change == Change::Der && self.model.time.is_none() {
            return Err(Diagnostic::new(span, "a `der` needs a time")
                .help("name its column, as in `time t;`"));
        }
        // A state moves by `der` or by `next`, and may also `jump`.
        match updates.insert((name, usize::from(update.change == Change::Jump)), update) {
            Some(first) => Err(Diagnostic::new(span, format!("`{name}` already has an equation"))
                .related(first.state.span, "here")),
            None => Ok(()),
        }
    }

    fn changes_of(
        &mut self,
        state: &'a syntax::Variable,
        updates: &Updates<'a>,
        changes: &mut Changes,
    ) -> Result<()> {
        let name = state.name.text.as_str();
        let leaf = self.value(&state.name)?;
        let (Op::Leaf(Leaf::State(offset)), width) =
            (self.graph.op(leaf).clone(), self.graph.width(leaf))
        else {
            unreachable!("a state is a leaf")
        };
        let [motion, jump] = [0, 1].map(|kind| updates.get(&(name, kind)).copied());
        if motion.or(jump).is_none() {
            let idle =
                Diagnostic::new(state.name.span, format!("the state `{name}` has no equation"));
            return Err(idle.help(format!("add `der({name}) = ...;` or `next({name}) = ...;`")));
        }
        let bounds @ [lower, upper] =
            [self.model.states[offset].lower, self.model.states[offset].upper];
        let start = match &state.start {
            Some(start) => {
                let value =
                    self.state_value(start, width, ["state", "a start value"], Reads::STATE)?;
                self.within_bounds(name, value, start.span, bounds)?
            }
            None => {
                let shape = Vec::from_iter(state.width.as_ref().map(|_| width));
                let estimated = unbounded(
                    name.to_owned(),
                    shape,
                    Start::Estimated(offset),
                    Some(Per::Experiment),
                );
                self.add_parameter(Parameter { lower, upper, ..estimated }, state.name.span)?
            }
        };
        let mut lower = |change| {
            let update =
                [motion, jump].into_iter().flatten().find(|update| update.change == change);
            update
                .map(|update| {
                    self.state_value(
                        &update.value,
                        width,
                        ["state", "a state's equation"],
                        Reads::NONE,
                    )
                })
                .transpose()
        };
        let (der, next, jump) = (lower(Change::Der)?, lower(Change::Next)?, lower(Change::Jump)?);
        for state in &mut self.model.states[offset..offset + width] {
            state.has_der = der.is_some();
        }
        for (value, kind) in [(der, "der"), (next, "next"), (jump, "jump"), (Some(start), "start")]
        {
            if let Some(value) = value {
                self.graph.call(value, format!("{kind}_{name}"));
            }
        }
        let step = next.map(|next| self.graph.subtract(next, leaf));
        changes.overall.extend(der.or(step).or(jump));
        changes.states.push(leaf);
        changes.bounds.push(bounds);
        changes.start.push(start);
        changes.der.push(der);
        changes.next.push(next);
        changes.jump.push(jump);
        Ok(())
    }

    /// A value, which is `what`, for a state or an unknown of this width.
    pub(super) fn state_value(
        &mut self,
        expr: &'a Expr,
        width: usize,
        [owner, what]: [&str; 2],
        forbidden: Reads,
    ) -> Result<Id> {
        let value = self.expression(expr, &[])?;
        self.forbid(value, expr.span, what, forbidden | Reads::FIT)?;
        match self.graph.width(value) {
            found if found == 1 || found == width => Ok(self.graph.splat(value, width)),
            found => fault(
                expr.span,
                format!("the {owner} has {}, and this has {found}", plural(width, "element")),
            ),
        }
    }

    /// The stages' results.
    pub(super) fn moved(&mut self, changes: Changes, outputs: &[Id]) -> Result<Motion> {
        let Changes { states, bounds, start, der, next, jump, arrivals, idling, .. } = changes;
        let others = start.iter().chain(outputs).chain(der.iter().chain(&next).flatten());
        let others: Vec<Id> = others
            .copied()
            .chain(arrivals.iter().map(|it| it.1))
            .chain(self.terms.iter().map(|term| term.value))
            .collect();
        self.mark_impulses(&jump.iter().flatten().copied().collect::<Vec<_>>(), &others);

        let g = &mut self.graph;
        let counted = g.leaf(Leaf::Counted, 1);
        let (mut rates, mut after) = (Vec::new(), Vec::new());
        for (place, &state) in states.iter().enumerate() {
            rates.push(der[place].unwrap_or(g.numbers(0.0, g.width(state))));
            let moved = g.sum([next[place].unwrap_or(state)].into_iter().chain(jump[place]));
            let moved = clamped(g, moved, bounds[place]);
            after.push(g.select(counted, moved, state));
        }
        let start = start
            .into_iter()
            .zip(&bounds)
            .map(|(start, &bounds)| clamped(g, start, bounds))
            .collect();
        let written_rates = rates.clone();
        let flowing = (0..states.len()).filter(|&place| der[place].is_some());
        let rates = switches::bounded(
            g,
            &rates,
            flowing.map(|place| (place, states[place], bounds[place])),
        );
        let Switched { rates, switches, guards, watched } = switches::extract(g, &states, &rates)?;
        let rates = der.iter().any(Option::is_some).then_some(rates);
        let jump = next.iter().chain(&jump).any(Option::is_some).then_some(after);
        Ok(Motion {
            states,
            arrivals,
            idling,
            start,
            rates,
            written_rates,
            jump,
            switches,
            guards,
            watched,
        })
    }

    /// An input that only jumps read is a dose: where its cell is empty, nothing is given.
    fn mark_impulses(&mut self, jumps: &[Id], others: &[Id]) {
        let inputs = |roots| -> Vec<usize> {
            let input = |(_, leaf)| match leaf {
                Leaf::Column(first) => match self.model.columns[first] {
                    Column::Input { input, .. } => Some(input),
                    _ => None,
                },
                _ => None,
            };
            self.graph.leaves(roots, Reads::DATA).into_iter().filter_map(input).collect()
        };
        let (doses, held) = (inputs(jumps), inputs(others));
        for input in doses.into_iter().filter(|input| !held.contains(input)) {
            let kind = &mut self.model.inputs[input].kind;
            if *kind == InputKind::Held {
                *kind = InputKind::Impulse;
            }
        }
    }
}

fn clamped(g: &mut Graph, value: Id, bounds: [f64; 2]) -> Id {
    let sides =
        bounds.into_iter().zip([Binary::Max, Binary::Min]).filter(|(bound, _)| bound.is_finite());
    sides.fold(value, |value, (bound, inside)| {
        let bound = g.number(bound);
        g.binary(inside, value, bound)
    })
}
