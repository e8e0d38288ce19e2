//! The functions that an export holds. Each takes one flat list of numbers, and so do its derivatives.

use oracle_abi::{Column, LearnedKind, Model, Stage, Transcendental};

use super::Assembler;
use super::stage::Request;
use crate::Diagnostic;
use crate::check::Equations;
use crate::differentiate::tangents;
use crate::graph::{Binary, Graph, Id, Leaf, Mark, Op, Reads};

/// Each result takes a reverse pass, and for second derivatives each argument a forward one over all of those.
const MOST_RESULTS: usize = 500;
const MOST_PASSES: usize = 400;

pub struct Export {
    pub name: String,
    pub kind: Kind,
    /// The groups of its arguments that are not empty, each with its length.
    pub arguments: Vec<(&'static str, usize)>,
    /// Its results; the gradient of each; and, unless those are too many, each argument's derivative of all gradients.
    /// A [column](oracle_abi::Feed::Column) of theirs is a place among the arguments.
    pub orders: Vec<Stage>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Outputs,
    Start,
    Rates,
    Next,
    Residuals,
    Learned(usize),
}

/// An export before it is scheduled.
pub struct Planned {
    export: Export,
    orders: Vec<Id>,
}

fn refusal(what: String) -> Diagnostic {
    Diagnostic::general(format!("an export cannot hold {what}"))
        .help("a Rust predictor can: see `oracle!`")
}

pub fn plan(model: &Model, equations: &mut Equations) -> Result<Vec<Planned>, Diagnostic> {
    if let Some(network) = model.learned.iter().find(|it| it.kind == LearnedKind::Recurrent) {
        return Err(refusal(format!("the recurrent network `{}`", network.name)));
    }
    let Equations { graph, motion, predictions, residuals, learned, .. } = equations;
    let outputs = model
        .outputs
        .iter()
        .zip(&*predictions)
        .map(|(output, &value)| if output.class { probabilities(graph, value) } else { value });
    let mut parts = vec![
        ("outputs", Kind::Outputs, outputs.collect()),
        ("residuals", Kind::Residuals, residuals.clone()),
    ];
    if let Some(motion) = motion {
        parts.push(("start", Kind::Start, motion.start.clone()));
        parts.extend(
            motion.rates.as_ref().map(|_| ("rates", Kind::Rates, motion.written_rates.clone())),
        );
        parts.extend(motion.jump.clone().map(|next| ("next", Kind::Next, next)));
    }
    let mut all = Vec::new();
    for (name, kind, results) in parts.into_iter().filter(|(.., results)| !results.is_empty()) {
        let is_given = |column: &usize| !matches!(model.columns[*column], Column::Observed { .. });
        let (inputs, firsts): (Vec<usize>, Vec<usize>) = (0..model.columns.len())
            .filter(is_given)
            .partition(|&column| matches!(model.columns[column], Column::Input { .. }));
        let results = graph.concat(&results);
        let reads_first = |&(_, leaf): &(Id, Leaf)| matches!(leaf, Leaf::Column(column) if firsts.contains(&column));
        let has_firsts = graph.leaves(&[results], Reads::DATA).iter().any(reads_first);
        let arguments = [
            ("state", if kind == Kind::Start { 0 } else { model.states.len() }),
            ("unknowns", residuals.len()),
            ("inputs", usize::from(model.time.is_some()) + inputs.len()),
            ("first", if has_firsts { firsts.len() } else { 0 }),
        ];
        let [(_, first_unknown), (_, unknowns), ..] = arguments;
        let first_input = first_unknown + unknowns;
        let columns = [inputs, firsts].concat();
        let place = |leaf, element| match leaf {
            Leaf::State(offset) => Some(offset + element),
            Leaf::Unknown(place) => Some(first_unknown + place),
            Leaf::Time => Some(first_input),
            Leaf::Column(first) | Leaf::Linear(first) => Some(
                first_input
                    + usize::from(model.time.is_some())
                    + columns.iter().position(|&own| own == first + element)?,
            ),
            _ => None,
        };
        all.push(differentiated(graph, (name.into(), kind), &arguments, results, place)?);
    }
    for (place, (function, &result)) in model.learned.iter().zip(&*learned).enumerate() {
        let argument = |leaf, element| {
            if let Leaf::Coordinate(first) = leaf { Some(first + element) } else { None }
        };
        let name = (format!("learned_{}", function.name), Kind::Learned(place));
        all.push(differentiated(
            graph,
            name,
            &[("arguments", function.arity())],
            result,
            argument,
        )?);
    }
    Ok(all)
}

/// A lone logit speaks for the later of two classes.
fn probabilities(g: &mut Graph, logits: Id) -> Id {
    let mut each = g.elements(logits);
    if each.len() == 1 {
        each.insert(0, g.number(0.0));
    }
    let largest =
        each[1..].iter().fold(each[0], |largest, &logit| g.binary(Binary::Max, largest, logit));
    let (all, largest) = (g.concat(&each), g.mark(Mark::Fixed, largest));
    let gaps = g.subtract(all, largest);
    let weights = g.apply(Transcendental::Exp, gaps);
    let total = g.total(weights);
    g.divide(weights, total)
}

/// `place` says which argument an element of a leaf is, if any.
fn differentiated(
    g: &mut Graph,
    (name, kind): (String, Kind),
    arguments: &[(&'static str, usize)],
    results: Id,
    place: impl Fn(Leaf, usize) -> Option<usize>,
) -> Result<Planned, Diagnostic> {
    let (count, width) =
        (arguments.iter().map(|(_, length)| length).sum::<usize>(), g.width(results));
    let flat = g.leaf(Leaf::Coordinate(0), count.max(1));
    let results = g.rewrite(&[results], |g, old, new| {
        let leaf = match *g.op(old) {
            Op::Leaf(Leaf::Counted) => return g.number(1.0),
            Op::Leaf(leaf) => leaf,
            Op::Mark(Mark::Solved(unknown), _) => Leaf::Unknown(unknown),
            _ => return new,
        };
        let places: Option<Vec<usize>> =
            (0..g.width(old)).map(|element| place(leaf, element)).collect();
        match places {
            Some(places)
                if places.windows(2).all(|pair| pair[0] + 1 == pair[1])
                    && places[places.len() - 1] < count =>
            {
                g.slice(flat, places[0], places.len())
            }
            _ => new,
        }
    })[0];
    let needs_a_solver = |&id: &Id| matches!(g.op(id), Op::Iterate(..) | Op::Solve(..));
    if g.reachable(&[results], |_| false).iter().any(needs_a_solver) {
        return Err(refusal(format!(
            "a `diff` through an unknown, and the {name} of this model have one"
        )));
    }
    if width > MOST_RESULTS {
        return Err(refusal(format!("{width} {name}; it takes at most {MOST_RESULTS}")));
    }
    let mut orders = vec![results];
    orders.extend((count > 0).then(|| g.gradients(results, flat)));
    if (1..=MOST_PASSES).contains(&(count * width)) {
        let along = |argument: usize| {
            let unit: Vec<Id> =
                (0..count).map(|own| g.number(f64::from(own == argument))).collect();
            let unit = g.concat(&unit);
            tangents(g, &orders[1..], &[(flat, unit)])[0].unwrap_or(g.numbers(0.0, count * width))
        };
        let seconds: Vec<Id> = (0..count).map(along).collect();
        orders.push(g.concat(&seconds));
    }
    let arguments = arguments.iter().copied().filter(|(_, length)| *length > 0).collect();
    Ok(Planned { export: Export { name, kind, arguments, orders: Vec::new() }, orders })
}

impl Assembler<'_> {
    pub(super) fn export(&mut self, Planned { mut export, orders }: Planned) -> Export {
        for (order, results) in orders.into_iter().enumerate() {
            let name = format!("export_{}_{order}", export.name);
            export
                .orders
                .push(self.stage(Request { stride: 1, ..Request::rows(&name, &[results]) }));
        }
        export
    }
}
