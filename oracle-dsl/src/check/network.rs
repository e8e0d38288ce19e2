//! Learned functions, as expansions into primitives.

use oracle_abi::{Argument, Ending, Learned, LearnedKind};
use oracle_grammar::{Function, Span, Word};

use super::constraints::{Constraints, on_circle};
use super::layers::{Kind, Layer, chain};
use super::{Checker, Result, fault, process};
use crate::Diagnostic;
use crate::diagnostic::plural;
use crate::graph::{Id, Leaf, Mark, Op, Reads, Unary, Value};

pub struct Network<'a> {
    pub layers: Vec<Layer<'a>>,
    /// Leaves of which whatever depends on it reads one.
    pub anchors: Vec<Id>,
    pub first_call: Span,
    pub constraints: Constraints,
    /// With constraints: the function of their variables.
    pub constructed: Option<Id>,
}

/// A call of a learned function.
#[derive(Clone, Copy)]
pub struct Use {
    pub function: usize,
    /// All of them, in one vector.
    pub arguments: Id,
    pub result: Id,
}

impl<'a> Checker<'a> {
    /// What networks and processes must both meet.
    pub(super) fn check_learned(&self, function: &Function) -> Result<()> {
        if function.formals.is_empty() {
            return fault(
                function.name.span,
                "a learned function needs an argument; a learned number is a `param`",
            );
        }
        Ok(())
    }

    pub(super) fn architecture(&mut self, function: &'a Function) -> Result<Vec<Layer<'a>>> {
        self.check_learned(function)?;
        chain(&function.body).into_iter().map(|link| self.layer(link)).collect()
    }

    pub(super) fn learned(
        &mut self,
        callee: &'a Word,
        function: &'a Function,
        arguments: &[Id],
    ) -> Result<Id> {
        let widths: Vec<usize> =
            arguments.iter().map(|&argument| self.graph.width(argument)).collect();
        let place = self.network(callee, function, &widths)?;
        let joined = self.join(arguments, callee.span)?;
        let declared = self.model.learned[place].arguments.iter().zip(&widths);
        if let Some((argument, width)) =
            declared.into_iter().find(|(argument, width)| argument.width != **width)
        {
            let (name, first) = (&argument.name, argument.width);
            let message = format!(
                "the argument `{name}` has {} here, and {first} in another call",
                plural(*width, "element")
            );
            return Err(Diagnostic::new(callee.span, message)
                .related(self.networks[place].first_call, "the other call"));
        }
        let result = self.within(callee, |checker| match checker.model.learned[place].kind {
            LearnedKind::Dense => checker.apply_network(place, arguments),
            LearnedKind::Process(process) => checker.apply_process(process, arguments),
            LearnedKind::Recurrent => checker.recurrent_result(callee, place, arguments),
        })?;
        self.calls.push(Use { function: place, arguments: joined, result });
        Ok(result)
    }

    pub(super) fn network_place(&self, name: &str) -> Option<usize> {
        self.model.learned.iter().position(|learned| learned.name == name)
    }

    /// The place of a learned function. Its first call says how wide its arguments are.
    pub(super) fn network(
        &mut self,
        callee: &'a Word,
        function: &'a Function,
        widths: &[usize],
    ) -> Result<usize> {
        let name = &function.name.text;
        if let Some(place) = self.network_place(name) {
            return Ok(place);
        }
        let mut arguments = Vec::new();
        for (formal, &width) in function.formals.iter().zip(widths) {
            let range = formal
                .range
                .as_ref()
                .map(|range| self.within(callee, |checker| checker.finite_range(range, &[])));
            arguments.push(Argument {
                name: formal.name.text.clone(),
                width,
                range: range.transpose()?,
                spanned: None,
            });
        }

        if let Some(call) = process::written(function) {
            return self.within(callee, |checker| {
                checker.declare_process(callee, function, call, arguments)
            });
        }
        let mut layers = self.within(callee, |checker| checker.architecture(function))?;
        let (first, arity) = (self.model.parameters.len(), widths.iter().sum());
        let constraints = self.constraints(function, &arguments)?;
        let (mut fan_in, count) = (constraints.columns().len(), layers.len());
        for (place, layer) in layers.iter_mut().enumerate() {
            self.declare_layer(layer, &format!("{name}.{place}"), fan_in, place + 1 == count)?;
            fan_in = layer.units;
        }
        let last = &layers[count - 1];
        let learned = Learned {
            name: name.clone(),
            arguments,
            width: fan_in,
            architecture: layers.iter().map(Layer::to_string).collect::<Vec<_>>().join(" |> "),
            parameters: first..self.model.parameters.len(),
            scales: self.take_scales(2 * (arity + fan_in)),
            predicts: vec![None; fan_in],
            calls: 0,
            drives_states: false,
            behind_equations: false,
            ending: match last.activation.map(|name| &*name.text) {
                None if last.kind == Kind::Dense => Ending::Linear,
                Some("relu" | "softplus") => Ending::Positive,
                _ => Ending::Shaped,
            },
            kind: if layers.iter().all(|layer| layer.kind == Kind::Dense) {
                LearnedKind::Dense
            } else {
                LearnedKind::Recurrent
            },
            construction: self.construction(&constraints, arity, fan_in),
        };
        self.model.learned.push(learned);
        self.networks.push(Network {
            anchors: vec![layers[0].matrices()[0]],
            layers,
            first_call: callee.span,
            constraints,
            constructed: None,
        });
        let place = self.networks.len() - 1;
        if !function.constraints.is_empty() {
            self.within(callee, |checker| checker.construct_network(place))?;
        }
        Ok(place)
    }

    fn apply_network(&mut self, place: usize, arguments: &[Id]) -> Result<Id> {
        let (value, taint) = match self.networks[place].constructed {
            Some(constructed) => {
                let (tame, taint) = self.guarded(arguments);
                let pairs: Vec<(Id, Id)> =
                    self.networks[place].constraints.variables.iter().copied().zip(tame).collect();
                (self.graph.substitute(&[constructed], &pairs)[0], taint)
            }
            None => self.standardised(place, arguments, &mut [])?,
        };
        let value = self.in_units(place, value);
        let value = self.graph.mark(Mark::Finite, value);
        let result = self.graph.add(value, taint);
        Ok(self.graph.call(result, &self.model.learned[place].name))
    }

    pub(super) fn in_units(&mut self, place: usize, value: Id) -> Id {
        let (g, learned) = (&mut self.graph, &self.model.learned[place]);
        if !self.model.settings.scaling && !matches!(learned.kind, LearnedKind::Process(_)) {
            return value;
        }
        let [.., offset, size] = learned.scale_places();
        let [offset, size] =
            [offset, size].map(|places| g.leaf(Leaf::Scale(places.start), learned.width));
        g.call(offset, format!("{}.offset", learned.name));
        g.call(size, format!("{}.size", learned.name));
        let sized = g.multiply(size, value);
        g.add(offset, sized)
    }

    /// The arguments with 0 for what is not finite, and what to add to the result: NaN in that case. So an
    /// unused result cannot spoil the weights' gradient, and the layers need no guards of their own.
    pub(super) fn guarded(&mut self, arguments: &[Id]) -> (Vec<Id>, Id) {
        self.graph.algebra(|a| {
            let each = |guard| arguments.iter().map(move |&argument| a.of(argument).unary(guard));
            (
                each(Unary::Tame).map(|tame| tame.id).collect(),
                a.sum(each(Unary::Taint).map(Value::total)).id,
            )
        })
    }

    /// A network's result before its offset and size, and its [guard](Self::guarded). It moves the layers'
    /// `states` on.
    pub(super) fn standardised(
        &mut self,
        place: usize,
        arguments: &[Id],
        mut states: &mut [Id],
    ) -> Result<(Id, Id)> {
        let (learned, scaling) = (&self.model.learned[place], self.model.settings.scaling);
        let (mut offset, arity, name) = (learned.scales, learned.arity(), learned.name.clone());
        let (mut parts, taint) = self.guarded(arguments);
        let g = &mut self.graph;
        for (argument, part) in parts.iter_mut().enumerate() {
            let width = g.width(*part);
            if let Some(period) = self.networks[place].constraints.period(argument) {
                *part = on_circle(g, *part, period);
            } else if scaling {
                let [centre, factor] =
                    [offset, offset + arity].map(|at| g.leaf(Leaf::Scale(at), width));
                g.call(centre, format!("{name}.centre"));
                g.call(factor, format!("{name}.factor"));
                let centred = g.subtract(*part, centre);
                *part = g.multiply(centred, factor);
            }
            offset += width;
        }

        let mut value = g.concat(&parts);
        let layers = self.networks[place].layers.clone();
        for (number, layer) in layers.iter().enumerate() {
            let (own, name) =
                (states.split_off_mut(..layer.states().len()), format!("{name}.{number}"));
            value =
                self.apply_layer(layer, &name, value, own.expect("each layer has its states"))?;
            if scaling || number + 1 < layers.len() {
                self.graph.call(value, name);
            }
        }
        Ok((value, taint))
    }

    /// Whether `values` depend on the learned function at this place.
    pub(super) fn reads_function(&self, values: &[Id], place: usize) -> bool {
        let nodes = self.graph.reachable(values, |id| !self.graph.reads(id, Reads::ACTIVE));
        let expands = |&id: &Id| matches!(*self.graph.op(id), Op::Expansion { process, .. } if self.model.processes[process].learned == place);
        self.networks[place].anchors.iter().any(|anchor| nodes.binary_search(anchor).is_ok())
            || nodes.iter().any(expands)
    }

    /// Each learned function on its own, of coordinates.
    pub(super) fn learned_functions(&mut self) -> Result<Vec<Id>> {
        let mut results = Vec::new();
        while results.len() < self.networks.len() {
            let place = results.len();
            let (mut arguments, mut offset) = (Vec::new(), 0);
            for argument in &self.model.learned[place].arguments {
                arguments.push(self.graph.leaf(Leaf::Coordinate(offset), argument.width));
                offset += argument.width;
            }
            results.push(match self.model.learned[place].kind {
                LearnedKind::Dense => self.apply_network(place, &arguments)?,
                LearnedKind::Process(process) => self.apply_process(process, &arguments)?,
                LearnedKind::Recurrent => self.graph.number(f64::NAN),
            });
        }
        Ok(results)
    }
}
