//! The formatter, and where names are declared.

mod common;

use std::fs;

use common::{compile, orc, stdout};
use ml_oracle::Source;
use rand::{RngExt, SeedableRng};

fn formatted(text: &str) -> String {
    Source::new(text).formatted().unwrap_or_else(|faults| panic!("{faults}"))
}

#[test]
fn spaces_and_lines_are_evened_out() {
    let cases = [
        (
            "param k [2]=- 1 in[-2,inf];input x from\"a  b\"..\"c\" ;",
            "param k[2] = -1 in [-2, inf];\ninput x from \"a  b\"..\"c\";\n",
        ),
        (
            "let a=if x>0{f (x) ^ 2}else{v [0]- -1};",
            "let a = if x > 0 { f(x)^2 } else { v[0] - -1 };\n",
        ),
        (
            "\n\n  let a=1;    // one\n\n\n\n  // two\nlet b= /* /* c */ */2;",
            "let a = 1;    // one\n\n// two\nlet b = /* /* c */ */ 2;\n",
        ),
        ("let a=f(\n1,\n[2,\n3]\n)\n+4;", "let a = f(\n    1,\n    [2,\n        3]\n)\n    + 4;\n"),
        ("train{seed=1;starts=2;}", "train { seed = 1; starts = 2; }\n"),
        (
            "train{seed=1;\n// why\noptimizer=adam(rate=1)\n|>lbfgs();}",
            "train {\n    seed = 1;\n    // why\n    optimizer = adam(rate = 1)\n        |> lbfgs();\n}\n",
        ),
        ("", ""),
    ];
    for (text, expected) in cases {
        assert_eq!(formatted(text), expected);
    }
}

#[test]
fn formatting_keeps_meaning_and_comments_and_is_idempotent() {
    let random = &mut rand_pcg::Pcg64::seed_from_u64(0);
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    for model in folders
        .filter_map(|folder| fs::read_to_string(folder.unwrap().path().join("model.orc")).ok())
    {
        assert_eq!(formatted(&model), model);
        let lines: Vec<&str> = model.lines().map(|line| line.split("//").next().unwrap()).collect();
        for round in 0..30 {
            let gaps =
                [" ", " ", " ", "   ", "\n", "\n\n\n\t", " /* note */ ", " // note\n", "\r\n"];
            let pieces = lines
                .iter()
                .flat_map(|line| line.splitn(if line.contains('"') { 1 } else { 99 }, ' '));
            let shaken: String = pieces
                .flat_map(|piece| [piece, gaps[random.random_range(0..gaps.len())]])
                .collect();
            let once = formatted(&shaken);
            assert_eq!(formatted(&once), once, "{shaken}");
            assert!(
                once.replace(char::is_whitespace, "") == shaken.replace(char::is_whitespace, "")
            );
            assert!(
                round > 0
                    || compile(&once).description().identity
                        == compile(&model).description().identity
            );
        }
    }
}

#[test]
fn the_command_checks_and_rewrites() {
    let folder = tempfile::tempdir().unwrap();
    let (path, status) =
        (folder.path().join("m.orc"), |arguments| orc(folder.path(), arguments).status.code());
    fs::write(&path, "let a=1;").unwrap();
    assert_eq!(status(&["fmt", "--check", "m.orc"]), Some(1));
    assert_eq!(status(&["fmt", "m.orc"]), Some(0));
    assert_eq!(status(&["fmt", "--check", "m.orc"]), Some(0));
    fs::write(&path, "let a=;").unwrap();
    assert_eq!(status(&["fmt", "m.orc"]), Some(1));
    assert_eq!(fs::read_to_string(path).unwrap(), "let a=;");
    assert!(stdout(folder.path(), &["completions", "bash"]).contains("--interval"));
}

#[test]
fn a_name_leads_to_the_nearest_declaration() {
    let text =
        "output x; state x = 1; fn f(x) = x; let rate = mean(x for x in [0, 1]) + adam(rate = 1);";
    let [state, formal, range] = ["x = 1", "x) =", "x in"].map(|place| text.find(place));
    for (place, expected) in [
        ("x; state", state),
        ("x; let", formal),
        ("x for", range),
        ("rate = 1", None),
        ("mean", None),
    ] {
        assert_eq!(
            oracle_dsl::definition(text, text.find(place).unwrap()).map(|span| span.start),
            expected,
            "{place}"
        );
    }
}
