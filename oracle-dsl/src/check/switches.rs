//! Takes the conditions out of the rates, so that the stepper can hold each fixed during a step.
//!
//! One on time alone is a *switch*, whose flips follow from the data. One whose moment moves with
//! the state or a parameter is a *guard*, which the stepper watches. A bound on a state is a guard.

use oracle_abi::{Guard, UNLOCKED};
use rustc_hash::FxHashMap;

use super::Result;
use crate::differentiate::tangents;
use crate::graph::{Binary, Graph, Id, Leaf, Mark, Op, Reads, Unary};
use crate::{Diagnostic, limits};

#[derive(Default)]
pub struct Switched {
    pub rates: Vec<Id>,
    /// For each switch, itself and the difference of its sides.
    pub switches: Vec<Id>,
    pub guards: Vec<Guard>,
    pub watched: Option<Vec<Id>>,
}

/// Rates that never read a state outside its bounds, and that stop it there. Each state comes with
/// its place among the rates.
pub fn bounded(
    g: &mut Graph,
    rates: &[Id],
    states: impl Iterator<Item = (usize, Id, [f64; 2])>,
) -> Vec<Id> {
    let (mut reads, mut stops) = (Vec::new(), Vec::new());
    for (place, state, bounds) in states {
        let mut read = state;
        for (side, inside) in [Binary::Max, Binary::Min]
            .into_iter()
            .enumerate()
            .filter(|(side, _)| bounds[*side].is_finite())
        {
            let bound = g.number(bounds[side]);
            let [low, high] = if side == 0 { [state, bound] } else { [bound, state] };
            let is_on = g.binary(Binary::LessEqual, low, high);
            let rests = g.mark(Mark::Bound, is_on);
            // On the way there, the rates beyond the bound mirror those within, and have their slopes. So the
            // state crosses it at full speed, which tells how that moment moves.
            let (held, beyond) = (g.binary(inside, bound, read), g.subtract(bound, read));
            let excess = g.with_number(0.0, inside, beyond);
            let back = g.scale(2.0, excess);
            let back = g.mark(Mark::Fixed, back);
            let free = g.add(read, back);
            read = g.select(rests, held, free);
            stops.push((place, side, rests));
        }
        if bounds.iter().all(|bound| bound.is_finite()) {
            let lower = g.number(bounds[0]);
            read = g.binary(Binary::Max, read, lower);
        }
        reads.extend((read != state).then_some((state, read)));
    }
    let (mut rates, zero) = (g.substitute(rates, &reads), g.number(0.0));
    for (place, side, rests) in stops {
        // The moment at which it is let go is a flip too. While the state is free there is none.
        let nothing = g.number(f64::NAN);
        let push = g.select(rests, rates[place], nothing);
        let [low, high] = if side == 0 { [push, zero] } else { [zero, push] };
        let is_outward = g.binary(Binary::Less, low, high);
        let is_outward = g.mark(Mark::Sign, is_outward);
        let is_stopped = g.binary(Binary::And, rests, is_outward);
        rates[place] = g.select(is_stopped, zero, rates[place]);
    }
    rates
}

/// The slope of a value steps at each of its kinks. Marks those comparisons as `sign` does its own.
pub fn with_steps_marked(g: &mut Graph, slope: Id, value: Id) -> Id {
    let written = g.reachable(&[value], |_| false);
    g.rewrite(&[slope], |g, old, new| {
        let is_step = matches!(g.op(new), Op::Binary(Binary::Less | Binary::LessEqual, _));
        if is_step && !g.reads(new, Reads::ROOT) && written.binary_search(&old).is_err() {
            g.mark(Mark::Sign, new)
        } else {
            new
        }
    })[0]
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Switch,
    Guard,
    Bound,
}

fn kind(g: &Graph, id: Id) -> Option<Kind> {
    let timed = g.reads(id, Reads::CLOCK);
    match g.reads(id, Reads::STATE) || timed && g.reads(id, Reads::ACTIVE) {
        true => Some(Kind::Guard),
        false => timed.then_some(Kind::Switch),
    }
}

fn is_guard(g: &Graph, id: Id) -> bool {
    matches!(g.op(id), Op::Mark(Mark::Condition(_) | Mark::Sign, _))
        && kind(g, id) == Some(Kind::Guard)
}

/// A held branch is followed a little past its flip, where it may be NaN, as `sqrt(h - weir)` is.
/// There the condition decides after all.
fn with_fallbacks(g: &mut Graph, rates: &[Id]) -> Vec<Id> {
    g.rewrite(rates, |g, _, id| {
        let Op::Select([held, then, otherwise]) = *g.op(id) else { return id };
        let is_logic = |id| {
            matches!(
                g.op(id),
                Op::Binary(Binary::And | Binary::Or, _) | Op::Unary(Unary::Not, _) | Op::Splat(_)
            )
        };
        let marks =
            g.reachable(&[held], |id| !is_logic(id)).into_iter().filter(|&id| is_guard(g, id));
        let plain: Vec<(Id, Id)> = marks.map(|mark| (mark, g.op(mark).operands()[0])).collect();
        if plain.is_empty() || g.is_finite(id) {
            return id;
        }
        let (natural, is_number) =
            (g.substitute(&[held], &plain)[0], g.binary(Binary::Equal, id, id));
        let condition = g.select(is_number, held, natural);
        g.select(condition, then, otherwise)
    })
}

pub fn extract(g: &mut Graph, states: &[Id], rates: &[Id]) -> Result<Switched> {
    let rates = with_fallbacks(g, rates);
    let (mut found, mut holds, mut gaps) = (Switched::default(), Vec::new(), Vec::new());
    let mut known: FxHashMap<Id, Id> = FxHashMap::default();
    found.rates = g.rewrite(&rates, |g, old, new| {
        // A pulse made of `min`, `max` or `abs` is as easily stepped over as one made of `if`.
        let is_kink = matches!(
            g.op(old),
            Op::Binary(Binary::Min | Binary::Max, _) | Op::Unary(Unary::Abs, _)
        );
        let kind = match (g.op(old), kind(g, old)) {
            (Op::Mark(Mark::Bound, _), _) => Kind::Bound,
            (Op::Mark(Mark::Condition(_) | Mark::Sign, _), Some(kind)) => kind,
            (_, Some(Kind::Switch)) if is_kink => Kind::Switch,
            (_, Some(kind)) if is_kink && g.width(old) == 1 && !g.reads(old, Reads::STATE) => kind,
            _ => return new,
        };
        // The search for switches evaluates them on their own, so they read no other's flag.
        let source = if kind == Kind::Switch { old } else { new };
        let comparison = match *g.op(source) {
            Op::Mark(_, comparison) => comparison,
            Op::Binary(_, [a, b]) => g.binary(Binary::Less, a, b),
            Op::Unary(_, x) => g.with_number(0.0, Binary::Less, x),
            _ => return new,
        };
        let Op::Binary(_, [a, b]) = *g.op(comparison) else { return new };
        let held = *known.entry(comparison).or_insert_with(|| {
            let (gap, width) = (g.subtract(a, b), g.width(comparison));
            if kind == Kind::Switch {
                let leaf = g.leaf(Leaf::Switch(found.switches.len() / 2), width);
                let pairs = g.elements(comparison).into_iter().zip(g.elements(gap));
                found.switches.extend(pairs.flat_map(<[Id; 2]>::from));
                return leaf;
            }
            let mode = g.leaf(Leaf::Mode(found.guards.len()), width);
            found.guards.extend(vec![describe(g, gap, kind == Kind::Bound); width]);
            holds.push(comparison);
            gaps.push(gap);
            let is_unlocked = g.with_number(UNLOCKED, Binary::Equal, mode);
            g.select(is_unlocked, comparison, mode)
        });
        if is_kink { new } else { held }
    });
    if found.switches.len() / 2 > limits::SWITCHES {
        let message = format!("the `der`s have more than {} conditions on time", limits::SWITCHES);
        return Err(Diagnostic::general(message).help("give the schedule as an input"));
    }
    if !gaps.is_empty() {
        let speeds = speeds(g, states, &found.rates, &gaps);
        let fixed =
            speeds.into_iter().chain(found.rates.clone()).map(|value| g.mark(Mark::Fixed, value));
        found.watched = Some(holds.into_iter().chain(gaps).chain(fixed).collect());
    }
    Ok(found)
}

fn describe(g: &mut Graph, gap: Id, is_bound: bool) -> Guard {
    let leaves = g.leaves(&[gap], Reads::STATE | Reads::CLOCK).into_iter();
    let seeds: Vec<(Id, Id)> = leaves.map(|(leaf, _)| (leaf, g.variable(g.width(leaf)))).collect();
    let is_curved = tangents(g, &[gap], &seeds)[0]
        .is_some_and(|slope| g.reads(slope, Reads::STATE | Reads::CLOCK));
    Guard {
        is_bound,
        reads_state: g.reads(gap, Reads::STATE),
        reads_clock: g.reads(gap, Reads::CLOCK),
        is_curved,
    }
}

/// How fast each gap changes as the model runs.
fn speeds(g: &mut Graph, states: &[Id], rates: &[Id], gaps: &[Id]) -> Vec<Id> {
    let mut seeds: Vec<(Id, Id)> = states.iter().copied().zip(rates.iter().copied()).collect();
    for (id, leaf) in g.leaves(gaps, Reads::CLOCK) {
        seeds.push(match leaf {
            Leaf::Linear(first) => (id, g.leaf(Leaf::Slope(first), g.width(id))),
            _ => (id, g.number(1.0)),
        });
    }
    let speeds = tangents(g, gaps, &seeds).into_iter().zip(gaps);
    speeds.map(|(speed, &gap)| speed.unwrap_or(g.numbers(0.0, g.width(gap)))).collect()
}
