//! `unknown` and `equation`.
//!
//! The equations are lowered first, with a leaf for each unknown. From then on, an unknown's name
//! stands for its root.

use oracle_abi::Unknown;
use oracle_grammar::{Expr, Span, Statement, Variable, Word};

use super::structure::Structure;
use super::{Checker, Result, fault};
use crate::diagnostic::{listed, plural};
use crate::graph::{Block, Id, Leaf, Mark, Op, Reads, Unary};
use crate::{Diagnostic, limits};

#[derive(Default)]
pub struct Algebra<'a> {
    /// Each declaration, with its leaves.
    declared: Vec<(&'a Variable, Id)>,
    pub leaves: usize,
    pub is_solved: bool,
    /// One for each number of the declared unknowns, with its value in place of its leaf.
    pub solved: Vec<Sought>,
    /// The difference of the sides of each number of each equation.
    pub residuals: Vec<Id>,
    /// The value of each of the model's unknowns.
    pub values: Vec<Id>,
    /// Each inner variable that is observed, with its name, its value and that observation.
    pub inverted: Vec<(String, Id, Id)>,
}

/// One number to solve for.
#[derive(Clone)]
pub struct Sought {
    pub name: String,
    pub leaf: Id,
    pub guess: Id,
    pub bounds: [f64; 2],
    pub span: Span,
}

pub const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

impl Algebra<'_> {
    pub fn inverted_values(&self) -> Vec<Id> {
        self.inverted.iter().map(|&(_, value, _)| value).collect()
    }
}

/// `x`, or `x[0]`, `x[1]` and so on.
pub fn element_names(name: &str, width: Option<usize>) -> Vec<String> {
    width.map_or(vec![name.to_owned()], |width| {
        (0..width).map(|index| format!("{name}[{index}]")).collect()
    })
}

impl<'a> Checker<'a> {
    pub(super) fn unknown(&mut self, unknown: &'a Variable) -> Result<Id> {
        let width = self.width(&unknown.width)?.unwrap_or(1);
        if self.algebra.leaves + width > limits::UNKNOWNS {
            return fault(
                unknown.name.span,
                format!("a model has at most {} unknowns", limits::UNKNOWNS),
            );
        }
        let leaves: Vec<Id> = (0..width).map(|_| self.unknown_leaf()).collect();
        let value = self.graph.concat(&leaves);
        self.algebra.declared.push((unknown, value));
        Ok(value)
    }

    pub(super) fn unknown_leaf(&mut self) -> Id {
        self.algebra.leaves += 1;
        self.graph.leaf(Leaf::Unknown(self.algebra.leaves - 1), 1)
    }

    pub(super) fn solve_equations(&mut self) {
        let (mut sought, mut equations) = (Vec::new(), Vec::new());
        for (unknown, value) in self.algebra.declared.clone() {
            sought.extend(
                self.attempt(|checker| checker.sought(unknown, value)).into_iter().flatten(),
            );
        }
        for statement in self.statements {
            if let Statement::Equation(sides) = statement {
                equations
                    .extend(self.attempt(|checker| checker.equation(sides)).into_iter().flatten());
            }
        }
        if self.faults.is_empty() {
            self.attempt(|checker| checker.solve_declared(sought, &equations));
        }
        self.algebra.is_solved = self.faults.is_empty();
    }

    fn sought(&mut self, unknown: &'a Variable, leaves: Id) -> Result<Vec<Sought>> {
        let (Word { text: name, span }, width) = (&unknown.name, self.graph.width(leaves));
        let bounds @ [lower, upper] = self.optional_bounds(&unknown.bounds)?;
        let guess = match &unknown.start {
            Some(guess) => {
                let value =
                    self.state_value(guess, width, ["unknown", "a first guess"], Reads::UNKNOWN)?;
                self.within_bounds(name, value, guess.span, bounds)?
            }
            None if (upper - lower).is_finite() => self.graph.numbers(lower.midpoint(upper), width),
            None => self.graph.numbers(1f64.max(lower + 1.0).min(upper - 1.0), width),
        };
        let names = element_names(name, unknown.width.as_ref().map(|_| width));
        let parts = self.graph.elements(leaves).into_iter().zip(self.graph.elements(guess));
        let number = |(name, (leaf, guess))| Sought { name, leaf, guess, bounds, span: *span };
        Ok(names.into_iter().zip(parts).map(number).collect())
    }

    /// The residual of each of its numbers.
    fn equation(&mut self, [left, right]: &'a [Expr; 2]) -> Result<Vec<(Id, Span)>> {
        let (sides, span) =
            ([self.expression(left, &[])?, self.expression(right, &[])?], left.span.to(right.span));
        self.same_width(&sides, span)?;
        let residual = self.graph.subtract(sides[0], sides[1]);
        self.forbid(residual, span, "an equation", Reads::TOTAL | Reads::VARIABLE)?;
        if !self.graph.reads(residual, Reads::UNKNOWN) {
            return Err(Diagnostic::new(span, "this equation holds no unknown")
                .help("declare what it determines, as in `unknown z = 1;`, or name a known value with `let`"));
        }
        if self.graph.width(residual) > limits::UNKNOWNS {
            return fault(span, format!("a model has at most {} equations", limits::UNKNOWNS));
        }
        Ok(self.graph.elements(residual).into_iter().map(|element| (element, span)).collect())
    }

    fn solve_declared(&mut self, mut sought: Vec<Sought>, equations: &[(Id, Span)]) -> Result<()> {
        let residuals: Vec<Id> = equations.iter().map(|&(residual, _)| residual).collect();
        let structure = self.structure(&sought, &residuals);
        refuse_singular(&structure, &sought, equations)?;
        let values = self.solve_blocks(&structure, &sought, &residuals, 0..sought.len())?;

        let g = &mut self.graph;
        self.algebra.residuals = g.substitute(&residuals, &values);
        let mut known: Vec<&mut Id> = self.values.values_mut().flatten().collect();
        // The order of a hash map must not decide the order of nodes.
        known.sort_unstable();
        known
            .extend(self.calls.iter_mut().flat_map(|call| [&mut call.arguments, &mut call.result]));
        known.extend(sought.iter_mut().map(|sought| &mut sought.leaf));
        let closed = g.substitute(&known.iter().map(|id| **id).collect::<Vec<_>>(), &values);
        known.into_iter().zip(closed).for_each(|(id, closed)| *id = closed);
        self.expansions.clear();
        self.algebra.solved = sought;
        Ok(())
    }

    /// The leaves of `sought` must be numbered in their order.
    pub(super) fn structure(&self, sought: &[Sought], residuals: &[Id]) -> Structure {
        let holds = |&residual: &Id| {
            let leaves = self.graph.leaves(&[residual], Reads::UNKNOWN).into_iter();
            leaves
                .filter_map(|(leaf, _)| sought.binary_search_by_key(&leaf, |it| it.leaf).ok())
                .collect()
        };
        Structure::new(residuals.iter().map(holds).collect(), sought.len())
    }

    /// Adds the wanted unknowns, and those that they need, to the model. Returns each one's leaf
    /// with its value.
    pub(super) fn solve_blocks(
        &mut self,
        structure: &Structure,
        sought: &[Sought],
        residuals: &[Id],
        wanted: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<(Id, Id)>> {
        let mut values = Vec::new();
        for places in structure.blocks(wanted) {
            let members: Vec<&Sought> = places.iter().map(|&place| &sought[place]).collect();
            let span = members[0].span;
            if members.len() > limits::BLOCK {
                let (count, most) = (members.len(), limits::BLOCK);
                return fault(
                    span,
                    format!(
                        "{count} unknowns must be solved together with this one, and at most {most} can be"
                    ),
                );
            }
            let own =
                places.iter().filter_map(|&place| Some(residuals[structure.equation_of[place]?]));
            let own = self.graph.substitute(&own.collect::<Vec<_>>(), &values);
            let residual = self.graph.concat(&own);
            let (needs, guess) =
                (self.measurements(residual), self.first_guess(&members, residual));
            let (g, first) = (&mut self.graph, self.model.unknowns.len());
            let (leaves, bounds) = members.iter().map(|it| (it.leaf, it.bounds)).unzip();
            let root = g.root(Block { first, leaves, bounds, residual }, guess);
            g.call(root, &members[0].name);
            for (place, (member, element)) in (first..).zip(members.iter().zip(g.elements(root))) {
                let (value, [lower, upper]) = (g.mark(Mark::Solved(place), element), member.bounds);
                let (name, block) = (member.name.clone(), first..first + members.len());
                self.model.unknowns.push(Unknown {
                    name,
                    lower,
                    upper,
                    block,
                    needs: needs.clone(),
                });
                self.algebra.values.push(value);
                values.push((member.leaf, value));
            }
            self.within_limit(span)?;
        }
        Ok(values)
    }

    /// It is NaN only where a measurement is missing, which ends the search at once.
    fn first_guess(&mut self, members: &[&Sought], residual: Id) -> Id {
        let present = self.measured_in_all(&self.measurements(residual));
        let g = &mut self.graph;
        let guess = g.concat(&members.iter().map(|it| it.guess).collect::<Vec<_>>());
        let (guess, missing) = (g.unary(Unary::Tame, guess), g.number(f64::NAN));
        g.select(present, guess, missing)
    }

    /// The unknowns that `value` reads directly.
    pub(super) fn unknowns_in(&self, value: Id) -> Vec<Id> {
        let g = &self.graph;
        let is_unknown =
            |id| matches!(g.op(id), Op::Leaf(Leaf::Unknown(_)) | Op::Mark(Mark::Solved(_), _));
        let mut nodes = g
            .reachable(&[value], |id| !g.reads(id, Reads::UNKNOWN | Reads::ROOT) || is_unknown(id));
        nodes.retain(|&id| is_unknown(id));
        nodes
    }

    /// `value`, or NaN where an unknown in `decider` has no root, which a comparison would hide.
    pub(super) fn unless_rootless(&mut self, value: Id, decider: Id) -> Id {
        let unknowns = self.unknowns_in(decider).into_iter();
        let taints: Vec<Id> =
            unknowns.map(|unknown| self.graph.unary(Unary::Taint, unknown)).collect();
        if taints.is_empty() || self.graph.is_condition(value) {
            return value;
        }
        let taint = self.graph.sum(taints);
        self.graph.add(value, taint)
    }

    /// The seeds with which one number of an unknown moves, and all other unknowns stay.
    pub(super) fn alone(&mut self, unknown: Id, element: usize) -> Vec<(Id, Id)> {
        let (zero, one) = (self.graph.number(0.0), self.graph.number(1.0));
        let others = self.algebra.solved.iter().map(|other| (other.leaf, zero));
        others.chain([(self.graph.element(unknown, element), one)]).collect()
    }
}

fn refuse_singular(
    structure: &Structure,
    sought: &[Sought],
    equations: &[(Id, Span)],
) -> Result<()> {
    let names = |places: &[usize]| listed(places.iter().map(|&place| &sought[place].name));
    let open: Vec<usize> =
        (0..sought.len()).filter(|&place| !structure.determines(place)).collect();
    let (spare, held) = structure.surplus();
    let too_many = || {
        format!(
            "{} hold only {}, {}",
            plural(spare.len(), "equation"),
            plural(held.len(), "unknown"),
            names(&held)
        )
    };
    let help = "each unknown needs an equation of its own that holds it";
    match (open.first(), spare.last()) {
        (None, None) => Ok(()),
        (Some(&first), last) => {
            let matched =
                open.iter().filter(|&&place| structure.equation_of[place].is_some()).count();
            let message = match (matched, open.len()) {
                (0, 1) => format!("no equation determines the unknown {}", names(&open)),
                (0, _) => format!("no equation determines the unknowns {}", names(&open)),
                _ => format!(
                    "the {} unknowns {} have only {}",
                    open.len(),
                    names(&open),
                    plural(matched, "equation")
                ),
            };
            let few = Diagnostic::new(sought[first].span, message);
            Err(match last {
                Some(&last) => few
                    .related(equations[last].1, "one too many")
                    .help(format!("{}: {help}", too_many())),
                None => few.help(help),
            })
        }
        (None, Some(&last)) => Err(Diagnostic::new(equations[last].1, too_many())
            .related(equations[spare[0]].1, "the first of them")
            .help("remove one that follows from the others, or declare a further `unknown`")),
    }
}
