//! The loop IR of one lane as plain loops of C.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use oracle_abi::{Activation, Addend, Feed, Form, Product, Stage, Task, Transcendental};
use oracle_dsl::loops::{Binary, Buffer, Instruction, Loop, Place, Step, Unary};

pub struct Translator<'a> {
    bodies: &'a [Vec<Instruction>],
    shared: &'a [f64],
    locals: &'a [f64],
    /// The shared values that the code reads, and where each run of them starts there.
    table: Vec<f64>,
    runs: HashMap<Range<usize>, usize>,
    /// Within a sum over the centres of a process, the shared values that stand for the present one.
    centre: Range<usize>,
    /// Where `work` starts in the one array that also holds the frame, and how far that is used.
    work: usize,
    memory: usize,
}

fn number(value: f64) -> String {
    match value {
        _ if value.is_nan() => "NAN".into(),
        f64::INFINITY => "INFINITY".into(),
        f64::NEG_INFINITY => "-INFINITY".into(),
        _ => format!("{value:?}"),
    }
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

fn repeated(index: &str, count: usize, body: &str) -> String {
    let head = if count == 1 {
        String::new()
    } else {
        format!("for (int {index} = 0; {index} < {count}; {index}++) ")
    };
    format!("{head}{{\n{}}}\n", indented(body))
}

impl<'a> Translator<'a> {
    pub fn new(bodies: &'a [Vec<Instruction>], shared: &'a [f64], locals: &'a [f64]) -> Self {
        Translator {
            bodies,
            shared,
            locals,
            table: Vec::new(),
            runs: HashMap::new(),
            centre: 0..0,
            work: 0,
            memory: 0,
        }
    }

    pub fn table(&self) -> String {
        let line = |values: &[f64]| {
            format!(
                "    {},\n",
                Vec::from_iter(values.iter().map(|&value| number(value))).join(", ")
            )
        };
        let lines: String = self.table.chunks(4).map(line).collect();
        if lines.is_empty() {
            lines
        } else {
            format!("static const double fitted[] = {{\n{lines}}};\n")
        }
    }

    /// How many numbers the last function keeps.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// A stage's forward pass, from a list of its columns to one of its results.
    pub fn function(&mut self, name: &str, stage: &Stage) -> String {
        (self.work, self.memory) = (stage.frame, stage.frame);
        let mut body = String::new();
        let columns = stage.feeds.iter().position(|feed| matches!(feed, Feed::Column(_)));
        for (slot, feed) in stage.feeds.iter().enumerate() {
            match *feed {
                Feed::Local(local) => {
                    _ = writeln!(body, "m[{slot}] = {};", number(self.locals[local]))
                }
                Feed::Column(_) => {}
                _ => unreachable!("an export reads its arguments alone"),
            }
        }
        let count = stage.feeds.iter().filter(|feed| matches!(feed, Feed::Column(_))).count();
        let _ = writeln!(body, "gather(m + {}, all, {count});", columns.unwrap_or(0));
        let instructions = &self.bodies[stage.forward.expect("a function has results").0];
        body += &self.instructions(instructions);
        let _ = writeln!(body, "gather(results, m + {}, {});", stage.feeds.len(), stage.results);
        format!(
            "static void {name}(const double *all, double *results) {{\n    double m[{}] = {{0}};\n{}}}\n\n",
            self.memory,
            indented(&body)
        )
    }

    /// Where a run of shared values starts in the table.
    fn fitted(&mut self, run: Range<usize>) -> usize {
        *self.runs.entry(run.clone()).or_insert_with(|| {
            self.table.extend(&self.shared[run.clone()]);
            self.table.len() - run.len()
        })
    }

    /// An element of a place. Each axis has its index, its length and its step.
    fn element(&mut self, place: Place, axes: &[(&str, usize, usize)]) -> String {
        let reach = 1 + axes.iter().map(|(_, length, step)| (length - 1) * step).sum::<usize>();
        let (array, start) = match place.buffer {
            Buffer::Shared if self.centre.contains(&place.offset) => {
                ("centre", place.offset - self.centre.start)
            }
            Buffer::Shared => ("fitted", self.fitted(place.offset..place.offset + reach)),
            Buffer::Frame => ("m", place.offset),
            Buffer::Work => ("m", self.work + place.offset),
            Buffer::Sums => unreachable!("a forward pass adds nothing up"),
        };
        self.memory = self.memory.max(if array == "m" { start + reach } else { 0 });
        let term = |&(index, length, step): &(&str, usize, usize)| match step {
            _ if length == 1 || step == 0 => String::new(),
            1 => format!(" + {index}"),
            _ => format!(" + {step} * {index}"),
        };
        format!("{array}[{start}{}]", axes.iter().map(term).collect::<String>())
    }

    fn instructions(&mut self, instructions: &[Instruction]) -> String {
        instructions.iter().map(|instruction| self.instruction(instruction)).collect()
    }

    fn instruction(&mut self, instruction: &Instruction) -> String {
        match instruction {
            Instruction::Remark(_) | Instruction::System { .. } => String::new(),
            Instruction::Loop(fused) => self.fused(fused),
            Instruction::Product { shape, a, b, bias, c } => {
                self.product(shape, [*a, *b, *bias, *c])
            }
            Instruction::Dot { length, a, b, bias, c } => {
                let [a, b] = [a, b].map(|&factor| self.element(factor, &[("k", *length, 1)]));
                let start = bias.map_or("0".into(), |bias| self.element(bias, &[]));
                let sum = repeated("k", *length, &format!("sum += {a} * {b};"));
                repeated(
                    "",
                    1,
                    &format!("double sum = {start};\n{sum}{} = sum;", self.element(*c, &[])),
                )
            }
            Instruction::Map { shape, x, y, result } => {
                let width = shape.columns.given(1);
                let [x, y, result] =
                    [x, y, result].map(|&place| self.element(place, &[("i", width, 1)]));
                let value = match shape.function {
                    Transcendental::Pow => format!("pow({x}, {y})"),
                    Transcendental::Atan2 => format!("atan2({x}, {y})"),
                    Transcendental::LogGamma => format!("lgamma({x})"),
                    other => format!("{}({x})", format!("{other:?}").to_lowercase()),
                };
                repeated("i", width, &format!("{result} = {value};"))
            }
            Instruction::Repeat { body, shape, operands: [_, coefficient, ..] } => {
                assert!(matches!(shape.task, Task::Fetch { .. }), "an export searches for no root");
                let [start, count] =
                    [2, 3].map(|after| self.shared[coefficient.offset + after] as usize);
                let first = self.fitted(start..start + count * shape.size);
                let outer = std::mem::replace(
                    &mut self.centre,
                    coefficient.offset + 1 - shape.size..coefficient.offset + 1,
                );
                let body = self.instructions(body);
                self.centre = outer;
                format!(
                    "for (int n = 0; n < {count}; n++) {{\n    const double *centre = fitted + {first} + {} * n;\n    (void)centre;\n{}}}\n",
                    shape.size,
                    indented(&body)
                )
            }
        }
    }

    fn product(&mut self, shape: &Product, [a, b, bias, c]: [Place; 4]) -> String {
        let (rows, columns, depth) = (shape.rows, shape.columns.given(1), shape.depth.given(1));
        let (a_depth, b_depth, b_column) = match shape.form {
            Form::Broadcast => (shape.a_depth, shape.b_step, 1),
            Form::Dots => (1, 1, shape.b_step),
            Form::Outer | Form::Copy => {
                unreachable!("a forward pass of one lane has no such product")
            }
        };
        let a = self.element(a, &[("i", rows, shape.a_row), ("k", depth, a_depth)]);
        let b = self.element(b, &[("k", depth, b_depth), ("j", columns, b_column)]);
        let as_result = [("i", rows, shape.c_row), ("j", columns, 1)];
        let result = self.element(c, &as_result);
        let start = match shape.addend {
            Addend::Nothing => "0".into(),
            Addend::RowBias => self.element(bias, &[("i", rows, 1)]),
            Addend::ColumnBias => self.element(bias, &[("j", columns, 1)]),
            Addend::Accumulate => result.clone(),
        };
        let value = match shape.activation {
            None => "sum".into(),
            Some(Activation::TanhSlope) => {
                format!("(1 - {0} * {0}) * sum", self.element(bias, &as_result))
            }
            Some(Activation::GivenSlope) => format!("{} * sum", self.element(bias, &as_result)),
            Some(other) => format!("{}(sum)", format!("{other:?}").to_lowercase()),
        };
        let sum = repeated("k", depth, &format!("sum += {a} * {b};"));
        let row =
            repeated("j", columns, &format!("double sum = {start};\n{sum}{result} = {value};"));
        if rows == 1 { row } else { repeated("i", rows, &row) }
    }

    fn fused(&mut self, fused: &Loop) -> String {
        let mut body = String::new();
        for (register, step) in fused.body.iter().enumerate() {
            let mut element = |place: Place| self.element(place, &[("i", fused.width, place.step)]);
            let value = match *step {
                Step::Store(place, x) => {
                    let _ = writeln!(body, "{} = v{x};", element(place));
                    continue;
                }
                Step::Number(value) => number(value),
                Step::Load(place) => element(place),
                Step::MultiplyAdd(a, b, c) => format!("v{a} * v{b} + v{c}"),
                Step::Select(condition, a, b) => format!("v{condition} != 0 ? v{a} : v{b}"),
                Step::Unary(unary, x) => match unary {
                    Unary::Negate => format!("-v{x}"),
                    Unary::Abs => format!("fabs(v{x})"),
                    Unary::Sqrt => format!("sqrt(v{x})"),
                    Unary::Not => format!("v{x} == 0"),
                    Unary::Tame => format!("isfinite(v{x}) ? v{x} : 0"),
                    Unary::Taint => format!("v{x} * 0"),
                },
                Step::Binary(binary, a, b) => match binary {
                    Binary::Add => format!("v{a} + v{b}"),
                    Binary::Subtract => format!("v{a} - v{b}"),
                    Binary::Multiply => format!("v{a} * v{b}"),
                    Binary::Divide => format!("v{a} / v{b}"),
                    Binary::Absorb => format!("absorb(v{a}, v{b})"),
                    Binary::Min => format!("smaller(v{a}, v{b})"),
                    Binary::Max => format!("larger(v{a}, v{b})"),
                    Binary::Less => format!("v{a} < v{b}"),
                    Binary::LessEqual => format!("v{a} <= v{b}"),
                    Binary::Equal => format!("v{a} == v{b}"),
                    Binary::And => format!("v{a} != 0 && v{b} != 0"),
                    Binary::Or => format!("v{a} != 0 || v{b} != 0"),
                },
            };
            let _ = writeln!(body, "const double v{register} = {value};");
        }
        repeated("i", fused.width, &body)
    }
}
