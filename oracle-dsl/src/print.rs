//! The loop IR as text.

use std::fmt::{self, Display, Formatter};

use oracle_abi::{Addend, Form, Map, Product, Size, System, Task, Transcendental};

use crate::Compiled;
use crate::loops::{Binary, Instruction, Loop, Place, Step};

impl Display for Compiled {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for parameter in self.model.parameters.iter().filter(|parameter| parameter.per.is_none()) {
            let (start, name) = (parameter.offset, &parameter.name);
            writeln!(f, "// shared[{start}..{}]: {name}", start + parameter.width())?;
        }
        for (function, body) in self.model.program.functions.iter().zip(&self.bodies) {
            writeln!(f, "\nfn {} {{", function.name)?;
            body.iter().try_for_each(|instruction| writeln!(f, "    {instruction}"))?;
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}

fn lower(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn size(size: Size) -> String {
    match size {
        Size::Fixed(size) => size.to_string(),
        Size::Count => "count".into(),
    }
}

fn start(place: &Place) -> String {
    format!("{}[{}..]", lower(place.buffer), place.offset)
}

fn system(shape: &System, operands: &[Place; 4]) -> String {
    let name = match shape.task {
        Task::Solve { transposed: false } => "solve".into(),
        Task::Solve { transposed: true } => "solve_transposed".into(),
        Task::Fetch { first } => if first { "first_centre" } else { "next_centre" }.into(),
        Task::Begin { .. } => "begin".into(),
        task => lower(task),
    };
    format!("{name}<{}>({})", shape.size, operands.each_ref().map(start).join(", "))
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Instruction::Loop(fused) => fused.fmt(f),
            Instruction::System { shape, operands } => write!(f, "{}", system(shape, operands)),
            Instruction::Repeat { body, shape, operands } => {
                writeln!(f, "repeat {{")?;
                for instruction in body {
                    writeln!(f, "        {}", instruction.to_string().replace('\n', "\n    "))?;
                }
                write!(f, "    }} while {}", system(shape, operands))
            }
            Instruction::Remark(words) => write!(f, "// {words}"),
            Instruction::Dot { length, a, b, bias, c } => {
                write!(f, "{} = dot<{length}>({}, {})", start(c), start(a), start(b))?;
                bias.iter().try_for_each(|bias| write!(f, " + {}", start(bias)))
            }
            Instruction::Map { shape: Map { function, rows, columns, .. }, x, y, result } => {
                let two = matches!(function, Transcendental::Pow | Transcendental::Atan2);
                let operands = if two { format!("{}, {}", start(x), start(y)) } else { start(x) };
                write!(
                    f,
                    "{} = {}<{rows} x {}>({operands})",
                    start(result),
                    lower(function),
                    size(*columns)
                )
            }
            Instruction::Product {
                shape: Product { form, addend, activation, rows, columns, depth, .. },
                a,
                b,
                bias,
                c,
            } => {
                let name = if *form == Form::Broadcast { "product".into() } else { lower(form) };
                let (columns, depth) = (size(*columns), size(*depth));
                let product =
                    format!("{name}<{rows} x {columns} x {depth}>({}, {})", start(a), start(b));
                match addend {
                    _ if *form == Form::Copy => {
                        write!(f, "{} = copy<{rows} x {columns}>({})", start(c), start(a))
                    }
                    Addend::Nothing if let Some(slope) = activation => {
                        write!(f, "{} = {product} * {}({})", start(c), lower(slope), start(bias))
                    }
                    Addend::Nothing => write!(f, "{} = {product}", start(c)),
                    Addend::Accumulate => write!(f, "{} += {product}", start(c)),
                    Addend::RowBias | Addend::ColumnBias => {
                        write!(f, "{} = {product} + {}", start(c), start(bias))?;
                        activation
                            .iter()
                            .try_for_each(|activation| write!(f, " |> {}", lower(activation)))
                    }
                }
            }
        }
    }
}

impl Display for Loop {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let element = |place: &Place| {
            let row = match place.step {
                _ if self.width == 1 => String::new(),
                0 => String::new(),
                1 => " + i".into(),
                step => format!(" + {step} i"),
            };
            format!(
                "{}[{}{row}{}]",
                lower(place.buffer),
                place.offset,
                if place.lanes { " + lane" } else { "" }
            )
        };
        // Loads and numbers read better where they are used.
        let value = |register: &usize| match &self.body[*register] {
            Step::Number(number) => number.to_string(),
            Step::Load(place) => element(place),
            _ => format!("v{register}"),
        };
        writeln!(f, "for i < {}{} {{", self.width, if self.lanes { ", lane" } else { "" })?;
        for (register, step) in self.body.iter().enumerate() {
            let text = match step {
                Step::Number(_) | Step::Load(_) => continue,
                Step::Store(place, x) => {
                    writeln!(f, "        {} = {}", element(place), value(x))?;
                    continue;
                }
                Step::Unary(unary, x) => format!("{}({})", lower(unary), value(x)),
                Step::Binary(binary, a, b) => match binary.symbol() {
                    Some(symbol) => format!("{} {symbol} {}", value(a), value(b)),
                    None => format!("{}({}, {})", lower(binary), value(a), value(b)),
                },
                Step::MultiplyAdd(a, b, c) => format!("{} * {} + {}", value(a), value(b), value(c)),
                Step::Select(c, a, b) => {
                    format!("if {} {{ {} }} else {{ {} }}", value(c), value(a), value(b))
                }
            };
            writeln!(f, "        v{register} = {text}")?;
        }
        write!(f, "    }}")
    }
}

impl Binary {
    fn symbol(self) -> Option<&'static str> {
        Some(match self {
            Binary::Add => "+",
            Binary::Subtract => "-",
            Binary::Multiply => "*",
            Binary::Divide => "/",
            Binary::Less => "<",
            Binary::LessEqual => "<=",
            Binary::Equal => "==",
            Binary::And => "&&",
            Binary::Or => "||",
            Binary::Absorb | Binary::Min | Binary::Max => return None,
        })
    }
}
