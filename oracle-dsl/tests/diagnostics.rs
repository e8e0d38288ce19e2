//! Each faulty model, with what the user is told.

use oracle_dsl::{Options, compile};

fn message(source: &str) -> String {
    match compile(source, &Options::default()) {
        Ok(_) => panic!("this compiled: {source}"),
        Err(faults) => faults.render(source, "model.orc", false),
    }
}

/// One snapshot for each kind of fault. A message shows its own source.
macro_rules! faults {
    ($($kind:ident: $($source:literal)*;)*) => {$(
        #[test]
        fn $kind() {
            insta::assert_snapshot!([$($source),*].map(message).join("\n\n"));
        }
    )*};
}

faults! {
    syntax:
        "param k = 1 // rate\ninput x;"
        "parm k = 1;"
        "output y = (1 + 2;"
        "output y = 2 ** 3;"
        "output y = .5;"
        "output y = 1 +;"
        "output y = if 1 > 0 { 1 };"
        "output y = 1 < 2 < 3;"
        "param k;"
        "param k = 1 in (0, 1);"
        "param k = 1 per run;"
        "input x from Feed;"
        "input x from \"Feed;"
        "/* open"
        "output y = 1e999;"
        "train { data = \"C:\\data\\runs.csv\"; }"
        "train { data = \"new\\test.csv\"; }";
    names:
        "param slope = 1;\noutput y = slpoe;\noutput z = tnah(1);"
        "param k = 1;\nconst k = 2;"
        "let a = b + 1;\nlet b = a;\noutput a;"
        "fn f(x) = f(x);\noutput y = f(1);"
        "fn unused(x) = x + missing;\noutput y = 1;"
        "fn hill(s, k) = s / (k + s);\noutput y = hill(1);"
        "fn f(x, x) = x;"
        "param k = 1; output y = k(2);"
        "input x; output y = ln(x);"
        "input x; minimize mse(x);"
        "param k = 1;";
    shapes:
        "param w[3] = [1, 2];"
        "param w[3] = 0; output y = w[3];"
        "input a[2], b[3]; output y = dot(a, b);"
        "input a[2]; output y = a;"
        "input a[2]; learn f(v) = dense(1);\nlet p = f(a);\nlet q = f(1);"
        "input x; learn f(v) = dense(2.5);"
        "input x; learn f(v) = dense(2, max);"
        "input x; output y = if x { 1 } else { 0 };"
        "input class grade;";
    values:
        "param k = 2 in [0, 1];"
        "param k = 1 in [2, 0];"
        "param a = 1; param b = a;"
        "const c = 0 / 0;"
        "input x; output y = x; minimize y;"
        "param c = 0 per experiment; minimize c^2;"
        "input x; output y = observed(y);"
        "input x; minimize mean(x * s for s in [0, 1]);"
        "input x; let u = 2 * x; output y = diff(u^2, u);"
        "input x; output class k = x; minimize mse(k);";
    dynamics:
        "time t; state x = 0; output x;"
        "state x = 0; der(x) = 1;"
        "state x = -1 in [0, inf]; next(x) = x; output x;"
        "time t; state x = 0;\nder(x) = 1;\nnext(x) = 1;"
        "time t; state level = 0; der(levle) = 1;"
        "time t; state x = 0; state y = x; der(x) = 1; der(y) = 1; output x;"
        "time t; state x = 0; der(x) = lag(x, 1); output x;";
    settings:
        "train { optimzer = lbfgs(); }"
        "train { optimizer = adam(rat = 1); }"
        "train { solver = euler(); }"
        "train { split = (0.5, 0.2, 0.2); }"
        "train { seed = 1; seed = 2; }"
        "train { precision = f16; }"
        "param k = 1; output y = k; minimize mae(y);\ntrain { optimizer = least_squares(); }";
    equations:
        "unknown z = 1; output z;"
        "input x; unknown a = 1; unknown b = 1; equation a + b = x; output a;"
        "input x; unknown a = 1;\nequation a = x;\nequation a^2 = x; output a;"
        "input x; unknown a = 1; unknown b = 1;\nequation a = x;\nequation a^2 = x; output b;"
        "input x; equation x = 1;"
        "unknown a = 2 in [0, 1]; equation a = 1;"
        "unknown a = 1; unknown b = a; equation a = 1; equation b = 1;"
        "input x; unknown a = 1; equation diff(a * x, x) = 1;"
        "param k = 1; input x; let r = k * x; output y = k * r; minimize mse(r);";
    processes:
        "input x; learn f(x) = gp(es()); output y = f(x);"
        "input x; learn f(x) = gp(se(lenght = 1)); output y = f(x);"
        "input x; learn f(x) = gp(se(2)); output y = f(x);"
        "input x; learn f(x) = gp(se(length = [1, 2])); output y = f(x);"
        "input x; learn f(x) = gp(se() - se()); output y = f(x);"
        "input x; learn f(x) = dense(2) |> gp(se()); output y = f(x);"
        "input x; kernel k(a, b) = a; learn f(x) = gp(k()); output y = f(x);"
        "input x; param k = 1; learn f(x) = gp(se()); output y = k * f(x); minimize -evidence(f);"
        "input x; learn f(x) = gp(se()); output y = f(x); minimize mse(y) - evidence(f);"
        "input x; learn f(x) = gp(se()); output y = f(x); minimize l2(f);";
    recurrent:
        "input x; learn f(x) = lstm(2, relu); output y = f(x)[0];"
        "input x; learn f(x) = gru(1); output y = diff(f(x), x);"
        "learn f(x) = gru(1); minimize mean(f(s) for s in [0, 1]);";
    constraints:
        "input x; learn f(x) = dense(4, tanh) |> dense(1) where positve; output y = f(x);"
        "input x; learn f(x) = dense(4, tanh) |> dense(1) where increasing(y); output y = f(x);"
        "input x; learn f(x) = dense(4, tanh) |> dense(1) where convex(x); output y = f(x);"
        "input x; learn f(x) = dense(4, elu) |> dense(1) where concave(x), positive; output y = f(x);"
        "input x; learn f(x) = dense(4, elu) |> dense(1) where smooth(2); output y = f(x);"
        "input x; learn f(x) = dense(1) where even(x), f(1) == 0, f(-1) == 1; output y = f(x);"
        "input x; learn f(x) = dense(1) where increasing(x), f(0) == 1, f(1) == 0; output y = f(x);"
        "input x; learn f(x) = dense(1) where increasing(x), positive, f(0) == 0, smooth(1); output y = f(x);"
        "input x; learn f(x) = gp(se()) where increasing(x); output y = f(x);"
        "input x; learn f(x) = gp(matern32()) where smooth(2); output y = f(x);"
        "input x; learn f(x) = gru(2) |> dense(1) where even(x); output y = f(x);"
        "param k = 1; require k > 0;"
        "param k = 1; input x; require k * x >= 0;"
        "param k = 1; unknown z = 1; equation z^3 + z = k; require z >= 0;";
    search:
        "const width = choose();"
        "const w = choose(1, 0); input x; learn f(x) = dense(w); output y = f(x);"
        "input x; output y = x; train { goal = rmse(y) > 1; }"
        "input x; output y = x; train { goal = y < 1; }"
        "param k = 1; input x; output y = k * x; train { freeze = (kk); }"
        "param k = 1; input x; output y = k * x; train { rows = k * x > 1; }"
        "input x; output y = x; train { test = \"other.csv\"; }";
}

#[test]
fn what_is_too_large_is_refused() {
    let doubling: String =
        (1..40).map(|n| format!("fn f{n}(x) = f{0}(x + 1) * f{0}(2 * x);", n - 1)).collect();
    let chain: String = (0..7000).map(|n| format!("let a{n} = a{};", n + 1)).collect();
    let cases = [
        (format!("output y = {}1{};", "(".repeat(50_000), ")".repeat(50_000)), "nested more than"),
        (format!("output y = {}1;", "if ".repeat(50_000)), "nested more than"),
        (format!("output y = {}1;", "-".repeat(50_000)), "chains more than"),
        (format!("input x; fn f0(x) = x; {doubling} output y = f39(x);"), "expands to more than"),
        (format!("{chain} let a7000 = 1;"), "nest more than"),
        (
            "input x; learn f(x) = dense(60000) |> dense(60000); let y = f(x);".into(),
            "values to learn",
        ),
    ];
    for (source, expected) in cases {
        assert!(message(&source).contains(expected), "{}", message(&source));
    }
}

#[test]
fn the_longest_expressions_compile() {
    for operator in [" + x", " / x"] {
        assert!(
            compile(
                &format!("input x; param k = 1; output y = k{};", operator.repeat(4900)),
                &Options::default()
            )
            .is_ok()
        );
    }
}
