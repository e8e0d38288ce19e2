//! Sums over rows, boxes and groups. Each becomes a term, whose total is a leaf.

use oracle_abi::Points;
use oracle_grammar::{Call, Expr, ExprKind, Formal, Span};

use super::calls::distinct;
use super::names::Declaration;
use super::{Checker, Result, Scope, Term, fault};
use crate::graph::{Binary, Id, Leaf, Op, Reads, Unary};
use crate::limits;

impl<'a> Checker<'a> {
    /// `sum(e)`, `mean(e)` or `mean(e for ...)`.
    pub(super) fn aggregate(
        &mut self,
        call: &'a Call,
        span: Span,
        scope: &Scope<'a>,
    ) -> Result<Id> {
        let expr = &call.arguments[0].value;
        let (points, value) = if call.ranges.is_empty() {
            (Points::Rows, self.expression(expr, scope)?)
        } else {
            let (value, ranges) = self.over_box(&call.ranges, scope, |checker, inner| {
                let value = checker.expression(expr, inner)?;
                checker.forbid(value, expr.span, "a mean over a box", Reads::ROW | Reads::LOCAL)
            })?;
            (Points::Box(ranges), value)
        };
        self.forbid(value, span, "a sum", Reads::VARIABLE)?;
        let needed = self.measurements(value);
        let cells = vec![needed.clone(); self.graph.width(value)];
        let (present, value) = (self.present(&needed), self.graph.total(value));
        let value = self.graph.mask(present, value);
        let term = self.term(points, value, cells);
        Ok(if call.callee.text == "mean" { self.mean(term) } else { self.total(term) })
    }

    /// What `lower` gives with the variables of a box as coordinates, and their ranges.
    pub(super) fn over_box(
        &mut self,
        formals: &'a [Formal],
        scope: &Scope<'a>,
        lower: impl FnOnce(&mut Self, &Scope<'a>) -> Result<Id>,
    ) -> Result<(Id, Vec<[f64; 2]>)> {
        distinct(formals)?;
        if let Some(extra) = formals.get(limits::DIMENSIONS) {
            return fault(
                extra.name.span,
                format!("a box has at most {} ranges", limits::DIMENSIONS),
            );
        }
        let (mut inner, mut ranges, mut coordinates) = (scope.to_vec(), Vec::new(), Vec::new());
        for (axis, formal) in formals.iter().enumerate() {
            ranges.push(
                self.finite_range(formal.range.as_ref().expect("the grammar requires it"), scope)?,
            );
            let variable = self.graph.variable(1);
            inner.push((&formal.name.text, variable));
            coordinates.push((variable, self.graph.leaf(Leaf::Coordinate(axis), 1)));
        }
        let calls = self.calls.len();
        let (value, bound) = (lower(self, &inner)?, self.calls.len());
        let value = self.bind(value, &coordinates, calls);
        self.note_spans(&ranges, bound);
        Ok((value, ranges))
    }

    /// `l1(x)` or `l2(x)`.
    pub(super) fn penalty(&mut self, norm: &str, expr: &'a Expr, scope: &Scope<'a>) -> Result<Id> {
        let values = match &expr.kind {
            ExprKind::Name(name)
                if matches!(self.declaration(&name.text), Some(Declaration::Learn(_)))
                    && scope.iter().all(|(bound, _)| *bound != name.text) =>
            {
                // Its size is known only after its first call, which may come later.
                let stand_in = self.graph.variable(1);
                self.penalised.push((stand_in, norm == "l1", name));
                return Ok(stand_in);
            }
            ExprKind::Name(name)
                if self.declaration(&name.text).is_some_and(Declaration::is_function) =>
            {
                return fault(
                    expr.span,
                    format!(
                        "`{norm}` takes a network or parameters, and `{}` has no weights",
                        name.text
                    ),
                );
            }
            _ => self.expression(expr, scope)?,
        };
        self.forbid(values, expr.span, &format!("what `{norm}` penalises"), Reads::ROW)?;
        let size = self.size(norm == "l1", values);
        let groups: Vec<usize> = self
            .graph
            .leaves(&[values], Reads::LOCAL)
            .iter()
            .map(|&(_, leaf)| self.local(leaf))
            .collect();
        let Some(&first) = groups.first() else { return Ok(size) };
        if groups
            .iter()
            .any(|&other| self.model.parameters[other].per != self.model.parameters[first].per)
        {
            return fault(
                expr.span,
                "these parameters have different `per`s, so they have no common groups to sum over",
            );
        }
        self.forbid(values, expr.span, "a sum", Reads::VARIABLE)?;
        let counted = self.present(&[]);
        let value = self.graph.mask(counted, size);
        let term = self.term(Points::Groups(first), value, vec![Vec::new()]);
        Ok(self.total(term))
    }

    /// The sum of the absolute values, or of the squares.
    pub(super) fn size(&mut self, absolute: bool, values: Id) -> Id {
        let sizes =
            if absolute { self.graph.unary(Unary::Abs, values) } else { self.graph.square(values) };
        self.graph.total(sizes)
    }

    /// The place of the parameter that a local leaf reads.
    fn local(&self, leaf: Leaf) -> usize {
        let is_it = |parameter: &oracle_abi::Parameter| {
            parameter.per.is_some() && leaf == Leaf::Local(parameter.offset)
        };
        self.model.parameters.iter().position(is_it).expect("every local leaf has its parameter")
    }

    /// The columns of measurements that `value` reads.
    pub(super) fn measurements(&self, value: Id) -> Vec<usize> {
        let g = &self.graph;
        let columns = |id| match (g.op(id), g.op(id).operands().first().map(|&whole| g.op(whole))) {
            (Op::Leaf(Leaf::Observed(first)), _) => Some(*first..first + g.width(id)),
            (Op::Slice(_, offset), Some(Op::Leaf(Leaf::Observed(first)))) => {
                Some(first + offset..first + offset + g.width(id))
            }
            _ => None,
        };
        let nodes =
            g.reachable(&[value], |id| !g.reads(id, Reads::OBSERVED) || columns(id).is_some());
        nodes.into_iter().filter_map(columns).flatten().collect()
    }

    /// Whether the lane counts, and has a measurement in each of `columns`.
    pub(super) fn present(&mut self, columns: &[usize]) -> Id {
        let counted = self.graph.leaf(Leaf::Counted, 1);
        let (counted, measured) =
            (self.graph.call(counted, "counted"), self.measured_in_all(columns));
        self.graph.binary(Binary::And, counted, measured)
    }

    pub(super) fn measured_in_all(&mut self, columns: &[usize]) -> Id {
        let mut present = self.graph.number(1.0);
        for &column in columns {
            let oracle_abi::Column::Observed { output, element } = self.model.columns[column]
            else {
                unreachable!("only measurements are missing")
            };
            let observed = self.observed(output);
            let cell = self.graph.element(observed, element);
            let is_number = self.graph.binary(Binary::Equal, cell, cell);
            present = self.graph.binary(Binary::And, present, is_number);
        }
        present
    }

    /// The place of the term that sums `value`, which is 0 in the lanes that do not count.
    pub(super) fn term(&mut self, points: Points, value: Id, cells: Vec<Vec<usize>>) -> usize {
        let domain = self.domains.iter().position(|known| *known == points).unwrap_or_else(|| {
            self.domains.push(points);
            self.domains.len() - 1
        });
        self.graph.call(value, format!("term{}", self.terms.len()));
        let is_same = |term: &Term| {
            term.value == value
                && term.description.domain == domain
                && term.description.cells == cells
        };
        self.terms.iter().position(is_same).unwrap_or_else(|| {
            let inner =
                self.graph.leaves(&[value], Reads::TOTAL).into_iter().map(|(_, leaf)| match leaf {
                    Leaf::Total { term, .. } => self.terms[term].nesting + 1,
                    _ => 0,
                });
            let nesting = inner.fold(0, usize::max);
            self.terms.push(Term {
                value,
                stand_in: value,
                description: oracle_abi::Term { domain, cells },
                nesting,
            });
            self.terms.len() - 1
        })
    }

    pub(super) fn total(&mut self, term: usize) -> Id {
        let active = self.graph.reads(self.terms[term].value, Reads::ACTIVE);
        let leaf = self.graph.leaf(Leaf::Total { term, active }, 1);
        self.graph.call(leaf, format!("total{term}"))
    }

    pub(super) fn mean(&mut self, term: usize) -> Id {
        let (total, count) = (self.total(term), self.graph.leaf(Leaf::Count(term), 1));
        self.graph.divide(total, count)
    }
}
