//! CasADi's convention for external functions.
//!
//! `jac_F` takes the inputs and the outputs of `F`, and gives a block for each output and input. Blocks list
//! their columns. One that is 0 by construction has no entries.

use std::fmt::Write;

use super::Function;

/// An input or an output, with the statement that fills an output from `flat`, given where to.
#[derive(Clone)]
struct Port {
    name: String,
    shape: [usize; 2],
    is_dense: bool,
    filling: String,
}

impl Port {
    fn dense(name: String, shape: [usize; 2], filling: String) -> Port {
        Port { name, shape, is_dense: true, filling }
    }

    fn empty(name: String, shape: [usize; 2]) -> Port {
        Port { name, shape, is_dense: false, filling: String::new() }
    }

    fn size(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// Rows, columns, and then 1 for a dense matrix or else where each column starts.
    fn sparsity(&self) -> String {
        let rest = if self.is_dense { "1".into() } else { vec!["0"; self.shape[1] + 1].join(", ") };
        format!("{}, {}, {rest}", self.shape[0], self.shape[1])
    }
}

pub(super) fn wrappers(function: &Function, prefix: &str) -> String {
    let (results, count) = (function.results(), function.count());
    let mut name = function.name.replacen(prefix, &format!("{prefix}_casadi"), 1);
    let mut inputs: Vec<Port> = function
        .groups()
        .map(|(group, _, length)| Port::dense(group.into(), [length, 1], String::new()))
        .collect();
    let mut outputs = vec![Port::dense(
        "results".into(),
        [results, 1],
        format!("block(to, flat, 1, 0, {results}, 1);"),
    )];
    // For each output, the group of arguments that it is a derivative by.
    let mut origins = vec![None];
    let mut text = String::new();
    for order in 0..function.export.orders.len() {
        text += &wrapper(function, order, &name, &inputs, &outputs);
        let nominal: Vec<Port> = outputs
            .iter()
            .map(|output| Port::empty(format!("out_{}", output.name), output.shape))
            .collect();
        let blocks = outputs.iter().zip(&origins).flat_map(|(output, &origin)| {
            let groups = function.groups().map(Some).chain(std::iter::repeat(None));
            inputs.iter().zip(groups).map(move |(input, group)| {
                let (name, shape) = (format!("jac_{}_{}", output.name, input.name), [output.size(), input.size()]);
                let Some((_, first, length)) = group.filter(|_| output.is_dense) else { return (Port::empty(name, shape), None) };
                let filling = match origin {
                    None => format!("block(to, flat + {first}, {length}, 1, {results}, {count});"),
                    Some((inner, width)) => format!(
                        "for (int k = 0; to && k < {length}; k++) block(to + k * {}, flat + ({first} + k) * {} + {inner}, {width}, 1, {results}, {count});",
                        output.size(),
                        results * count
                    ),
                };
                (Port::dense(name, shape, filling), Some((first, length)))
            })
        });
        (outputs, origins) = blocks.unzip();
        inputs.extend(nominal);
        name = format!("jac_{name}");
    }
    text
}

fn wrapper(
    function: &Function,
    order: usize,
    name: &str,
    inputs: &[Port],
    outputs: &[Port],
) -> String {
    let mut text = format!(
        "int {name}(const double **arg, double **res, long long *iw, double *w, int mem) {{\n    double all[{}] = {{0}}, flat[{}], *to;\n    (void)arg, (void)iw, (void)w, (void)mem;\n",
        function.count().max(1),
        function.export.orders[order].results
    );
    for (place, (_, first, length)) in function.groups().enumerate() {
        let _ = writeln!(text, "    gather(all + {first}, arg[{place}], {length});");
    }
    let _ = writeln!(text, "    {}(all, flat);", function.raw(order));
    for (place, output) in outputs.iter().enumerate().filter(|(_, output)| output.is_dense) {
        let _ = writeln!(text, "    to = res[{place}];\n    {}", output.filling);
    }
    text += "    return 0;\n}\n";
    for (side, ports) in [("in", inputs), ("out", outputs)] {
        let _ = writeln!(text, "long long {name}_n_{side}(void) {{ return {}; }}", ports.len());
        let names: String = ports.iter().map(|port| format!("\"{}\", ", port.name)).collect();
        let _ = writeln!(
            text,
            "const char *{name}_name_{side}(long long i) {{\n    static const char *const all[] = {{{names}0}};\n    return all[i];\n}}"
        );
        let _ = writeln!(text, "const long long *{name}_sparsity_{side}(long long i) {{");
        for (place, port) in ports.iter().enumerate() {
            let _ =
                writeln!(text, "    static const long long s{place}[] = {{{}}};", port.sparsity());
        }
        let all: String = (0..ports.len()).map(|place| format!("s{place}, ")).collect();
        let _ = writeln!(
            text,
            "    static const long long *const all[] = {{{all}0}};\n    return all[i];\n}}"
        );
    }
    text + "\n"
}
