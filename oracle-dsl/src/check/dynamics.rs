//! States, and how they start and change.

use std::hash::BuildHasher;

use oracle_abi::{Column, InputKind, Per, Start, State};
use oracle_grammar::{self as syntax, Change, Expr, Statement, Update};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::names::Declaration;
use super::parameters::unbounded;
use super::{Checker, Motion, Result, fault};
use crate::diagnostic::plural;
use crate::graph::{Binary, Graph, Id, Leaf, Mark, Op, Reads, Unary};
use crate::{Diagnostic, limits};

/// What the statements say of each state, in order.
#[derive(Default)]
pub struct Changes {
    states: Vec<Id>,
    start: Vec<Id>,
    der: Vec<Option<Id>>,
    next: Vec<Option<Id>>,
    jump: Vec<Option<Id>>,
    /// The rate, or else the change over one row.
    pub overall: Vec<Id>,
}

type Updates<'a> = FxHashMap<(&'a str, usize), &'a Update>;

impl<'a> Checker<'a> {
    pub(super) fn state(&mut self, state: &'a syntax::State) -> Result<Id> {
        if let Some(bounds) = &state.bounds {
            return Err(Diagnostic::unsupported(bounds.span, "a bound on a state"));
        }
        let (offset, width) = (self.model.states.len(), self.width(&state.width)?);
        if offset + width.unwrap_or(1) > limits::RESULTS {
            return fault(
                state.name.span,
                format!("a model has at most {} states", limits::RESULTS),
            );
        }
        let name = &state.name.text;
        let names = width.map_or(vec![name.clone()], |width| {
            (0..width).map(|index| format!("{name}[{index}]")).collect()
        });
        self.model.states.extend(names.into_iter().map(|name| State {
            name,
            observed: None,
            has_der: false,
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
        state: &'a syntax::State,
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
        let start = match &state.start {
            Some(start) => self.state_value(start, width, "a start value", Reads::STATE)?,
            None => {
                let shape = Vec::from_iter(state.width.as_ref().map(|_| width));
                let estimated = unbounded(
                    name.to_owned(),
                    shape,
                    Start::Estimated(offset),
                    Some(Per::Experiment),
                );
                self.add_parameter(estimated, state.name.span)?
            }
        };
        let mut lower = |change| {
            let update =
                [motion, jump].into_iter().flatten().find(|update| update.change == change);
            update
                .map(|update| {
                    self.state_value(&update.value, width, "a state's equation", Reads::NONE)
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
        changes.start.push(start);
        changes.der.push(der);
        changes.next.push(next);
        changes.jump.push(jump);
        Ok(())
    }

    fn state_value(
        &mut self,
        expr: &'a Expr,
        width: usize,
        what: &str,
        forbidden: Reads,
    ) -> Result<Id> {
        let value = self.expression(expr, &[])?;
        self.forbid(value, expr.span, what, forbidden | Reads::FIT)?;
        match self.graph.width(value) {
            found if found == 1 || found == width => Ok(self.graph.splat(value, width)),
            found => fault(
                expr.span,
                format!("the state has {}, and this has {found}", plural(width, "element")),
            ),
        }
    }

    /// The stages' results. Conditions on time leave the rates and become switches, which the
    /// stepper holds fixed during a step.
    pub(super) fn switched(&mut self, changes: Changes, outputs: &[Id]) -> Result<Motion> {
        let Changes { states, start, der, next, jump, .. } = changes;
        let others = start.iter().chain(outputs).chain(der.iter().chain(&next).flatten());
        let others: Vec<Id> =
            others.copied().chain(self.terms.iter().map(|term| term.value)).collect();
        self.mark_impulses(&jump.iter().flatten().copied().collect::<Vec<_>>(), &others);

        let g = &mut self.graph;
        let counted = g.leaf(Leaf::Counted, 1);
        let (mut rates, mut after) = (Vec::new(), Vec::new());
        for (place, &state) in states.iter().enumerate() {
            rates.push(der[place].unwrap_or(g.numbers(0.0, g.width(state))));
            let moved = g.sum([next[place].unwrap_or(state)].into_iter().chain(jump[place]));
            after.push(g.select(counted, moved, state));
        }

        let (mut switches, mut replacements) = (Vec::new(), Vec::new());
        for id in g.reachable(&rates, |_| false) {
            let Op::Mark(mark @ (Mark::Condition(_) | Mark::Sign), comparison) = *g.op(id) else {
                continue;
            };
            let timed = g.reads(id, Reads::CLOCK);
            if let (Mark::Condition(span), true) =
                (mark, g.reads(id, Reads::STATE) || timed && g.reads(id, Reads::ACTIVE))
            {
                let on = if g.reads(id, Reads::STATE) { "a state" } else { "time and a parameter" };
                return Err(Diagnostic::unsupported(
                    span,
                    &format!("a switch in a `der` that depends on {on}"),
                )
                .help("`min`, `max` and `sigmoid` give a continuous rate"));
            }
            let moves = g.reads(id, Reads::STATE) || timed && g.reads(id, Reads::ACTIVE);
            if mark == Mark::Sign && moves && jumps_at_flip(g, &rates, id, comparison) {
                return Err(Diagnostic::general("a `der` that jumps where a `sign` flips is not supported yet")
.help("`tanh(v / 0.01)` is a continuous sign, and `sign(h) * sqrt(abs(h))` a continuous rate"));
            }
            if timed && !g.reads(id, Reads::ACTIVE) {
                let [a, b] = *g.op(comparison).operands() else {
                    unreachable!("a comparison has two sides")
                };
                let gap = g.subtract(a, b);
                replacements.push((id, g.leaf(Leaf::Switch(switches.len() / 2), g.width(id))));
                for element in 0..g.width(id) {
                    switches.extend([g.element(comparison, element), g.element(gap, element)]);
                }
            }
        }
        // A pulse made of `min`, `max` or `abs` is as easily stepped over as one made of `if`.
        for id in g.reachable(&rates, |_| false) {
            let sides = match *g.op(id) {
                _ if !g.reads(id, Reads::CLOCK) || g.reads(id, Reads::ACTIVE) => continue,
                Op::Binary(Binary::Min | Binary::Max, sides) => sides,
                Op::Unary(Unary::Abs, x) => [x, g.number(0.0)],
                _ => continue,
            };
            let (below, gap) =
                (g.binary(Binary::Less, sides[0], sides[1]), g.subtract(sides[0], sides[1]));
            switches.extend(
                (0..g.width(id))
                    .flat_map(|element| [g.element(below, element), g.element(gap, element)]),
            );
        }
        if switches.len() / 2 > limits::SWITCHES {
            let message =
                format!("the `der`s have more than {} conditions on time", limits::SWITCHES);
            return Err(Diagnostic::general(message).help("give the schedule as an input"));
        }
        let rates = der.iter().any(Option::is_some).then(|| g.substitute(&rates, &replacements));
        let jump = next.iter().chain(&jump).any(Option::is_some).then_some(after);
        Ok(Motion { start, rates, jump, switches })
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

/// Whether the rates still depend on one half of a `sign` where its argument is 0.
fn jumps_at_flip(g: &mut Graph, rates: &[Id], half: Id, comparison: Id) -> bool {
    let argument = g.op(comparison).operands().iter().copied().find(|&side| !g.is_zero(side));
    let Some(argument) = argument else { return false };
    let (unknown, zero) = (g.variable(g.width(half)), g.numbers(0.0, g.width(argument)));
    let rates = g.substitute(rates, &[(half, unknown)]);
    let rates = g.substitute(&rates, &[(argument, zero)]);
    // Everything else takes an arbitrary positive value.
    let at = |rate: Id, half: f64| {
        g.interpret(rate, &|leaf, element| match leaf {
            Leaf::Variable(_) => half,
            _ => 0.5 + (FxBuildHasher.hash_one((leaf, element)) % 1009) as f64 / 1009.0,
        })
    };
    rates.into_iter().any(|rate| g.reads(rate, Reads::VARIABLE) && at(rate, 0.0) != at(rate, 1.0))
}
