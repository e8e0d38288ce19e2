//! The `orc` command.

mod common;

use std::fs;

use common::{orc, stdout};
use serde_json::Value;
use tempfile::TempDir;

const MODEL: &str = "const power = 1;\nparam k = 1;\ninput x;\nlet basis = x^power;\noutput y = k * basis;\ntrain { data = \"data.csv\"; }\n";
const DATA: &str = "x,y\n1,3\n2,12\n3,27\n";

fn folder(model: &str, data: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.orc"), model).unwrap();
    fs::write(folder.path().join("data.csv"), data).unwrap();
    folder
}

#[test]
fn a_fit_remembers_its_constants_and_shows_quantities() {
    let folder = folder(MODEL, DATA);
    let trained: Value = serde_json::from_str(&stdout(
        folder.path(),
        &["train", "model.orc", "--set", "power=2", "--json"],
    ))
    .unwrap();
    common::assert_close(trained["parameters"]["k"]["value"].as_f64().unwrap(), 3.0, 1e-12);
    assert_eq!(trained["metrics"]["train"]["y"]["rows"], 3);
    fs::remove_file(folder.path().join("model.orc")).unwrap();
    let predicted =
        stdout(folder.path(), &["predict", "model.fit", "--data", "data.csv", "--show", "basis"]);
    assert_eq!(
        predicted.lines().map(|line| line.split_once(',').unwrap().1).collect::<Vec<_>>(),
        ["basis", "1.0", "4.0", "9.0"]
    );
}

#[test]
fn faults_have_status_1_and_wrong_usage_2() {
    let folder = folder(MODEL, DATA);
    let cases: [(&[&str], i32, &str); 10] = [
        (&["build", "model.orc", "--emit", "ir", "--out", "data.csv"], 1, "this command reads it"),
        (&["check", "data.csv"], 1, "data.csv:1:1"),
        (&["eval", "absent.orc"], 1, "cannot read absent.orc"),
        (&["eval", "model.orc", "--set", "pwoer=2"], 1, "did you mean `power`?"),
        (&["predict", "model.orc", "--data", "data.csv"], 1, "is not a fit"),
        (&["train", "model.orc", "--out", "./data.csv"], 1, "this command reads it"),
        (&["build", "model.orc", "--emit", "ir", "--out", "model.orc"], 1, "this command reads it"),
        (&["train", "model.orc", "--out", "absent/fit"], 1, "folder does not exist"),
        (&["eval", "model.orc", "--set", "power"], 2, "NAME=VALUE"),
        (&["train", "model.orc", "--threads", "0"], 2, "--threads"),
    ];
    for (arguments, status, expected) in cases {
        let output = orc(folder.path(), arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status) && message.contains(expected),
            "{arguments:?}: {message}"
        );
    }
    assert_eq!(
        ["model.orc", "data.csv"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap()),
        [MODEL, DATA]
    );
}

#[test]
fn both_listings_show_each_function() {
    let folder = folder(MODEL, DATA);
    assert!(
        stdout(folder.path(), &["build", "model.orc", "--emit", "ir"])
            .contains("fn rows_reverse {")
    );
    assert!(
        stdout(folder.path(), &["build", "model.orc", "--emit", "clif"])
            .contains("function %rows_reverse(")
    );
}

#[test]
fn a_label_stays_text() {
    let folder = folder(
        "input x; output class kind = x; train { data = \"data.csv\"; }",
        "x,kind\n-1,=1+1\n1,\"a,b\"\n",
    );
    stdout(folder.path(), &["train", "model.orc"]);
    let predicted = stdout(folder.path(), &["predict", "model.fit", "--data", "data.csv"]);
    assert!(predicted.contains("\n'=1+1,") && predicted.contains("\n\"a,b\","), "{predicted}");
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let rows = (0..6000).map(|row| format!("{},{},{}\n", row / 30, row % 30, f64::from(row).sin()));
    let data = format!("run,t,y\n{}", rows.collect::<String>());
    let models =
        ["input t; output y = f(t) + c;", "time t; state y = c; der(y) = f(y) - y; output y;"];
    for model in models {
        let model = format!(
            "param c = 0 per experiment; learn f(x) = dense(12, tanh) |> dense(1); {model}
             train {{ data = \"data.csv\"; experiment = \"run\"; optimizer = adam(epochs = 2) |> least_squares(2); }}"
        );
        let folder = folder(&model, &data);
        let [one, three] = ["1", "3"].map(|threads| {
            stdout(folder.path(), &["train", "model.orc", "--threads", threads]);
            fs::read(folder.path().join("model.fit")).unwrap()
        });
        assert!(one == three, "{model}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupt_saves_the_fit_so_far() {
    use std::process::{Command, Stdio};

    let folder = folder(&MODEL.replace("data =", "optimizer = adam(epochs = 1e9); data ="), DATA);
    let mut command = Command::new(env!("CARGO_BIN_EXE_orc"));
    let child = command
        .current_dir(folder.path())
        .args(["train", "model.orc", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let catches_interrupts = || {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & 2 != 0
    };
    assert!((0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        catches_interrupts()
    }));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    let trained: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success() && trained["interrupted"] == true);
    assert!(
        common::value(
            &ml_oracle::Fit::load(folder.path().join("model.fit")).unwrap().parameters,
            "k"
        ) > 1.0
    );
}

#[test]
fn predict_can_settle_an_ambiguous_file() {
    let folder = folder("input x; output y = x; train { data = \"data.csv\"; }", DATA);
    stdout(folder.path(), &["train", "model.orc"]);
    fs::write(folder.path().join("new.csv"), "x;note\n1,234;\n").unwrap();
    let predict = |mark| {
        stdout(folder.path(), &["predict", "model.fit", "--data", "new.csv", "--decimal", mark])
    };
    assert_eq!([",", "."].map(predict), ["y\n1.234\n", "y\n1234.0\n"]);
}

#[test]
fn check_tells_how_the_data_was_read() {
    let folder = folder(MODEL, "Lab sheet\nX;y\n1,5;3\n2;NA\n");
    let told = stdout(folder.path(), &["check", "model.orc"]);
    for fact in ["semicolons", "decimal commas", "headers in line 2", "column `X`", "1 missing"] {
        assert!(told.contains(fact), "{told}");
    }
}

/// What a shell's command, in which `$0` is `orc`, prints on both streams.
#[cfg(unix)]
fn shell(folder: &TempDir, command: &str) -> [String; 2] {
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .current_dir(folder)
        .args(["-c", command, env!("CARGO_BIN_EXE_orc")])
        .output()
        .unwrap();
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[cfg(unix)]
#[test]
fn data_comes_through_a_pipe_and_a_closed_one_ends_quietly() {
    let folder = folder(MODEL, &format!("x,y\n{}", "1,3\n".repeat(100_000)));
    stdout(folder.path(), &["train", "model.orc"]);
    assert!(
        shell(&folder, "\"$0\" train model.orc --data - --out data.csv < data.csv")[1]
            .contains("reads it")
    );
    assert!(shell(&folder, "\"$0\" report model.fit --out model.orc")[1].contains("it is a model"));
    assert_eq!(
        shell(&folder, "cat data.csv | \"$0\" predict model.fit --data - | head -1"),
        ["y\n", ""]
    );
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_old_fit() {
    let folder = folder(MODEL, DATA);
    stdout(folder.path(), &["train", "model.orc"]);
    let old = fs::read(folder.path().join("model.fit")).unwrap();
    let [_, told] =
        shell(&folder, "trap '' XFSZ; ulimit -f 1; \"$0\" train model.orc --set power=2");
    assert!(told.contains("cannot save model.fit"), "{told}");
    assert!(fs::read(folder.path().join("model.fit")).unwrap() == old);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn start_values_in_json_are_not_replaced() {
    let folder = folder(MODEL, DATA);
    fs::write(folder.path().join("start.json"), "{}").unwrap();
    let output =
        orc(folder.path(), &["train", "model.orc", "--init", "start.json", "--out", "start.json"]);
    assert_eq!(
        (output.status.code(), fs::read(folder.path().join("start.json")).unwrap()),
        (Some(1), b"{}".to_vec())
    );
}

#[test]
fn a_rare_measurement_makes_a_soft_sensor() {
    let row = |t: i32| {
        format!("{t},{},{}\n", if t % 10 == 0 { (t % 7).to_string() } else { String::new() }, t % 7)
    };
    let folder = folder("", &format!("t,lab,probe\n{}", String::from_iter((0..100).map(row))));
    assert!(
        stdout(folder.path(), &["new", "--data", "data.csv"]).contains("output lab = f(probe);")
    );
}
