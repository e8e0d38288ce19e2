//! The Rust that each construct becomes.

use oracle_dsl::{Options, compile};

fn file(source: &str) -> String {
    compile(source, &Options::default()).unwrap().to_rust_file("Example", source, &[]).unwrap()
}

/// The model, and the bodies of some of its functions.
fn bodies(source: &str, shown: &[&str]) -> String {
    let file = file(source);
    let body = |name: &&str| {
        let (_, rest) = file.split_once(&format!("fn {name}<")).unwrap();
        let lines = rest.lines().skip_while(|line| *line != "        ) {").skip(1);
        let lines =
            lines.take_while(|line| *line != "        }").map(|line| format!("{}\n", &line[8..]));
        format!("\nfn {name} {{\n{}}}\n", lines.collect::<String>())
    };
    format!("{source}\n{}", shown.iter().map(body).collect::<String>())
}

macro_rules! snapshots {
    ($($name:ident: $source:literal => $($shown:ident)*;)*) => {$(
        #[test]
        fn $name() {
            insta::assert_snapshot!(bodies($source, &[$(stringify!($shown)),*]));
        }
    )*};
}

snapshots! {
    arithmetic: "param v = 1; param K = 1; input S; let rate = v * S / (K + S); output y = rate;" => rows rows_reverse;
    functions: "param k = 1; input x; fn bend(u) = tanh(u)^2; output y = bend(k * x) + sqrt(abs(x));" => predict_one predict_one_reverse;
    conditions: "input x; output y = if x > 0 && !(x == 2) || x <= -1 { min(x, 3) } else { max(x, -0.5) };" => predict;
    vectors: "param w[12] = 1; input v[12]; output y = dot(w, v^2);" => predict predict_one;
    derivatives: "input x; output y = diff(x^3, x);" => predict;
    networks: "input x[3]; learn f(v) = dense(8, tanh) |> dense(1); output y = f(x); train { scaling = none; }" => rows rows_reverse;
    rates: "param k = 1; time t; input F; state c = 1; der(c) = F - k * c^2; output c;" => rates_single rates_single_reverse rates_block;
    jumps: "input dose; state c = 0; state n = 0; time t; jump(c) = dose; next(n) = 0.5 * n + c; output c;" => jump_single;
    switches: "param k = 1; time t; state x = 1; der(x) = if t > 2 { k } else { -x }; output x;" => switches rates_single;
    groups_and_lags: "param c = 0 per \"g\"; input u; output y = c + lag(u, 2);" => rows rows_reverse;
    classes: "param k = 1; input x; output class kind = k * x;" => rows;
    objectives: "param k = 1; input x; output y = k * x; minimize huber(y, 2) + 0.1 * k^2;" => rows objective penalise;
    boxes: "param k = 1; minimize mean((k * s - 1)^2 for s in [0, 1]);" => domain0;
    single_precision: "input x; output y = 0.1 * x; train { precision = f32; }" => predict;
}

#[test]
fn types_carry_the_models_names_and_comments() {
    let source = "/// A tank.\nmodel Tank;\n/// In 1/h.\nparam k = 1 per \"site\";\ntime t;\n\
                  input class type[2];\nstate h[2];\nder(h) = -k * h + type;\n/// In m.\noutput level = h[0];";
    let file = file(source);
    let (types, _) = file.split_once("const _").unwrap();
    insta::assert_snapshot!(types.split_once("\n\n").unwrap().1);
}
