//! `require`: its slack, the term by which training enforces it, and its bounds.

use oracle_abi::{Points, Requirement, Stage};
use oracle_grammar::{ExprKind, Infix, Require, Statement};

use super::{Checker, Result, fault};
use crate::enclose::enclose;
use crate::graph::{Id, Leaf, Op, Reads};
use crate::{Diagnostic, limits};

/// The results of a [`Requirement`]'s stages.
pub struct RequirementGraph {
    pub slack: Id,
    pub bounds: Vec<Id>,
}

impl<'a> Checker<'a> {
    pub(super) fn requires(&self) -> impl Iterator<Item = &'a Require> + use<'a> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Require(require) => Some(require),
            _ => None,
        })
    }

    /// Returns what it adds to the objective: nothing, until training gives it points.
    pub(super) fn require(
        &mut self,
        Require { condition, ranges, span }: &'a Require,
    ) -> Result<Id> {
        let (infix, sides) = match &condition.kind {
            ExprKind::Infix(infix @ (Infix::GreaterEqual | Infix::Equal), larger, smaller)
            | ExprKind::Infix(infix @ Infix::LessEqual, smaller, larger) => {
                (*infix, [larger, smaller])
            }
            _ => {
                return Err(Diagnostic::new(
                    condition.span,
                    "a `require` compares two sides by `<=`, `>=` or `==`",
                )
                .help("write a `require` for each condition; for a strict one, add a margin"));
            }
        };
        let (slack, box_ranges) = self.over_box(ranges, &[], |checker, scope| {
            let sides =
                [checker.expression(sides[0], scope)?, checker.expression(sides[1], scope)?];
            checker.same_width(&sides, condition.span)?;
            Ok(checker.graph.subtract(sides[0], sides[1]))
        })?;
        let g = &mut self.graph;
        let is_solved = |&id: &Id| matches!(g.op(id), Op::Solve(..));
        if g.reads(slack, Reads::ROOT | Reads::STATE)
            || g.reachable(&[slack], |_| false).iter().any(is_solved)
        {
            return Err(Diagnostic::new(condition.span, "a `require` cannot pass through an unknown, a state or a recurrent network: there is no proof through a solver")
                .help("state it of the functions and parameters, on a box: `require f(s) >= 0 for s in [0, 1];`"));
        }
        if g.reads(slack, Reads::POSTERIOR) {
            self.provisional = Some(Diagnostic::new(
                condition.span,
                "a `require` cannot hold a Gaussian process that is fitted by its evidence",
            ));
            return Ok(g.number(0.0));
        }
        if g.reads(slack, Reads::ROW) {
            return Err(Diagnostic::new(
                condition.span,
                "a `require` cannot read the rows of the data",
            )
            .help("give the variable a range: `... for x in [0, 1];`"));
        }
        if g.width(slack) > limits::REQUIRED {
            return fault(
                condition.span,
                format!("a `require` compares at most {} numbers", limits::REQUIRED),
            );
        }
        self.forbid(slack, condition.span, "a `require`", Reads::LOCAL | Reads::FIT)?;

        let (g, axes, is_equality) = (&mut self.graph, ranges.len(), infix == Infix::Equal);
        let opposite = g.negate(slack);
        let slack = g.concat(&[slack, opposite][..1 + usize::from(is_equality)]);
        let [targets, weights] = [0, 1]
            .map(|part| g.leaf(Leaf::Coordinate(axes + part * g.width(slack)), g.width(slack)));
        let counted = self.present(&[]);
        let value = self.graph.algebra(|a| {
            let shortfall = (a.of(slack) - targets).min(0.0) * weights;
            a.of(counted).select(shortfall.square().total(), 0.0).id
        });
        let term = self.term(Points::Required(self.requirements.len()), value, vec![Vec::new()]);
        let bounds = enclose(&mut self.graph, slack, axes, self.model.precision);
        self.within_limit(*span)?;
        self.requirements.push(RequirementGraph { slack, bounds });
        self.model.program.requirements.push(Requirement {
            text: self.text(*span),
            axes: ranges.iter().map(|range| range.name.text.clone()).zip(box_ranges).collect(),
            is_equality,
            slack: Stage::default(),
            bounds: Stage::default(),
        });
        Ok(self.total(term))
    }
}
