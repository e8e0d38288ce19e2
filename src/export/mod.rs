//! A fit as C99, for controllers and simulators.

mod casadi;
mod loops;

use std::fmt::Write;
use std::path::Path;

use oracle_abi::{Clock, Column, Model as Description};
use oracle_dsl::{Compiled, Export, ExportKind};
use oracle_runtime::{Error, Executable, Names, Result, Trained};

use loops::Translator;

/// What an export starts with.
const OPENING: &str = "/* A fitted model, written by ml-oracle";

/// A fit as C that needs nothing but libm, and allocates nothing.
#[derive(Clone, Debug)]
pub struct CSource {
    /// The code. It repeats the declarations, so it compiles under any name and on its own.
    pub code: String,
    /// The declarations, with what each number stands for.
    pub header: String,
}

impl CSource {
    /// Writes both to this path, with the endings `.c` and `.h`. It replaces no header but that of an export.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let files = [("h", &self.header), ("c", &self.code)]
            .map(|(ending, text)| (path.as_ref().with_extension(ending), text));
        if std::fs::read(&files[0].0).is_ok_and(|text| !text.starts_with(OPENING.as_bytes())) {
            return Err(Error::new(format!(
                "{} exists and is no export, so it is left as it is",
                files[0].0.display()
            )));
        }
        files.iter().try_for_each(|(path, text)| {
            std::fs::write(path, text)
                .map_err(|why| Error::new(format!("cannot write {}: {why}", path.display())))
        })
    }
}

pub(crate) fn write(
    compiled: &Compiled,
    trained: &Trained<Executable>,
    name: &str,
) -> Result<CSource> {
    if trained.ensemble() > 0 {
        return Err(
            Error::new("an export cannot hold an ensemble").help("train without `ensemble`")
        );
    }
    let (model, (names, shared, locals)) = (&compiled.model, trained.constants_of_code()?);
    let prefix = identifier(model.name.as_deref().unwrap_or(name)).to_lowercase();
    let mut translator = Translator::new(&compiled.bodies, &shared, &locals);
    let (mut declarations, mut definitions) =
        (counts(&prefix, model, &names, &compiled.exports), String::new());
    for export in &compiled.exports {
        let function = Function { name: format!("{prefix}_{}", identifier(&export.name)), export };
        let mut stacks = Vec::new();
        for (order, stage) in export.orders.iter().enumerate() {
            definitions += &translator.function(&function.raw(order), stage);
            stacks.push(
                (8 * (translator.memory() + stage.results + function.count()))
                    .div_ceil(1000)
                    .to_string(),
            );
        }
        let _ = write!(
            declarations,
            "\n/* {}\n * Its arrays take {} kB of stack, by the order of derivatives. */\n",
            purpose(model, export),
            stacks.join(", ")
        );
        for (signature, body) in function.plain() {
            let _ = writeln!(declarations, "{signature};");
            let _ = write!(definitions, "{signature} {{\n{body}}}\n\n");
        }
        definitions += &casadi::wrappers(&function, &prefix);
    }
    refuse_clashes(&definitions)?;
    declarations += &clock(trained.executable().description());
    let guard = format!("{}_H", prefix.to_uppercase());
    let header = format!(
        "{OPENING} {}.\n * A Jacobian has a row for each result, and lists its rows. It may be NULL where it is not wanted. */\n\
         #ifndef {guard}\n#define {guard}\n\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{declarations}\n#ifdef __cplusplus\n}}\n#endif\n#endif\n",
        env!("CARGO_PKG_VERSION")
    );
    let code =
        format!("{header}\n{}\n{}\n{definitions}", include_str!("support.c"), translator.table());
    Ok(CSource { code, header })
}

/// The name of one learned function may be that of another with an ending of ours.
fn refuse_clashes(definitions: &str) -> Result<()> {
    let heads = definitions.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let mut names = heads.filter_map(|head| head.split('(').next()?.rsplit([' ', '*']).next());
    let mut known = std::collections::HashSet::new();
    match names.find(|name| !known.insert(*name)) {
        Some(name) => {
            Err(Error::new(format!("two functions of the export would be called `{name}`"))
                .help("rename a learned function"))
        }
        None => Ok(()),
    }
}

/// What the time is counted in, and from.
fn clock(model: &Description) -> String {
    let Some(time) = &model.time else { return String::new() };
    let facts = [
        time.unit.map(|seconds| format!("Its unit is {seconds} seconds.")),
        model.settings.epoch.map(|micros| {
            format!(
                "It is 0 at the Unix time {}, where a timestamp without an offset counts as UTC.",
                micros / 1e6
            )
        }),
        time.start.map(|start| format!("An experiment starts at {start}.")),
        if let Clock::Every(period) = time.clock {
            Some(format!("Rows lie {period} apart."))
        } else {
            None
        },
    ];
    format!(
        "\n/* The first input is the time. {} */\n",
        Vec::from_iter(facts.into_iter().flatten()).join(" ")
    )
}

/// A user's name in letters that C takes anywhere, comments included.
fn identifier(name: &str) -> String {
    let letter = |c: char| match c {
        _ if c.is_ascii_alphanumeric() => c.to_string(),
        _ if c.is_ascii() => "_".into(),
        _ => format!("u{:04x}", u32::from(c)),
    };
    let name: String = name.chars().map(letter).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("m{name}") }
}

/// Names for a comment, which none of them may end.
fn remark(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let safe = |name: &str| {
        name.replace(char::is_control, " ")
            .replace("*/", "* /")
            .replace("/*", "/ *")
            .replace("??", "? ? ")
    };
    Vec::from_iter(names.into_iter().map(|name| safe(name.as_ref()))).join(", ")
}

/// The length of each group of numbers, with their names.
fn counts(prefix: &str, model: &Description, names: &Names, exports: &[Export]) -> String {
    let bounded = |name: &str, lower: f64, upper: f64| {
        if lower.is_finite() || upper.is_finite() {
            format!("{name} in [{lower}, {upper}]")
        } else {
            name.to_owned()
        }
    };
    let solved = exports
        .iter()
        .find(|export| export.kind == ExportKind::Residuals)
        .map_or(0, |export| export.orders[0].results);
    let first = |column: &Column| match *column {
        Column::First { output, element } if model.outputs[output].width > 1 => {
            Some(format!("first({}[{element}])", model.outputs[output].name))
        }
        Column::First { output, .. } => Some(format!("first({})", model.outputs[output].name)),
        _ => None,
    };
    let groups: [(&str, Vec<String>); 5] = [
        ("STATES", model.states.iter().map(|it| bounded(&it.name, it.lower, it.upper)).collect()),
        (
            "UNKNOWNS",
            model.unknowns[..solved]
                .iter()
                .map(|it| bounded(&it.name, it.lower, it.upper))
                .collect(),
        ),
        ("INPUTS", names.inputs.clone()),
        ("FIRST", model.columns.iter().filter_map(first).collect()),
        ("OUTPUTS", names.outputs.clone()),
    ];
    let line = |(group, names): &(&str, Vec<String>)| {
        format!(
            "#define {}_{group} {} /* {} */\n",
            prefix.to_uppercase(),
            names.len(),
            remark(names)
        )
    };
    groups.iter().filter(|(_, names)| !names.is_empty()).map(line).collect()
}

fn purpose(model: &Description, export: &Export) -> String {
    match export.kind {
        ExportKind::Outputs => "The outputs.".into(),
        ExportKind::Start => "The state at the start.".into(),
        ExportKind::Rates => {
            "The rate of each state. Keeping a state within its bounds is left to the caller."
                .into()
        }
        ExportKind::Next => "The state after the `next` and the `jump` of a row.".into(),
        ExportKind::Residuals => {
            "The difference of the sides of each equation, which the unknowns must make 0.".into()
        }
        ExportKind::Learned(place) => {
            let function = &model.learned[place];
            format!(
                "{}({}).",
                remark([&function.name]),
                remark((0..function.arity()).map(|element| function.argument_name(element)))
            )
        }
    }
}

struct Function<'a> {
    name: String,
    export: &'a Export,
}

impl Function<'_> {
    /// The name of the derivatives of one order, from and to flat lists.
    fn raw(&self, order: usize) -> String {
        format!("order{order}_{}", self.name)
    }

    fn results(&self) -> usize {
        self.export.orders[0].results
    }

    fn count(&self) -> usize {
        self.export.arguments.iter().map(|(_, length)| length).sum()
    }

    /// Each group of arguments, with its place among all and its length.
    fn groups(&self) -> impl Iterator<Item = (&'static str, usize, usize)> + Clone {
        self.export.arguments.iter().scan(0, |end, &(name, length)| {
            Some((name, std::mem::replace(end, *end + length), length))
        })
    }

    /// The signatures and bodies of the function and of its Jacobians.
    fn plain(&self) -> Vec<(String, String)> {
        let (name, results, count) = (&self.name, self.results(), self.count());
        let given: String = self
            .groups()
            .map(|(group, _, length)| format!("const double {group}[{length}], "))
            .collect();
        let gathered = self.groups().map(|(group, first, length)| {
            format!("    gather(all + {first}, {group}, {length});\n")
        });
        let gathered =
            format!("    double all[{}] = {{0}};\n{}", count.max(1), gathered.collect::<String>());
        let mut all = vec![(
            format!("void {name}({given}double results[{results}])"),
            format!("{gathered}    {}(all, results);\n", self.raw(0)),
        )];
        if count > 0 {
            let wanted: Vec<String> =
                self.groups().map(|(group, ..)| format!("double *by_{group}")).collect();
            let blocks: String = self.groups().map(|(group, first, length)| format!("    block(by_{group}, slopes + {first}, {results}, {count}, {length}, 1);\n")).collect();
            let body = format!(
                "    double slopes[{}];\n{gathered}    {}(all, slopes);\n{blocks}",
                results * count,
                self.raw(1)
            );
            all.push((format!("void {name}_jacobians({given}{})", wanted.join(", ")), body));
        }
        all
    }
}
