//! `orc report` and `orc new`, as a user runs them.

mod common;

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use common::{orc, stdout};

const HOSTILE: &str = "<img src=x onerror=document.write(1)>";

/// Trains on this many experiments, of which one has a hostile name. Returns the report.
fn report(folder: &Path, experiments: usize, rows: usize) -> String {
    let mut data = format!("run,t,{HOSTILE}\n");
    for (run, row) in (0..experiments).flat_map(|run| (0..rows).map(move |row| (run, row))) {
        let (name, t) = (
            if run == 0 { HOSTILE.into() } else { run.to_string() },
            4.0 * row as f64 / rows as f64,
        );
        writeln!(
            data,
            "{name},{t},{}",
            (1.0 + run as f64 % 3.0) * (-0.5 * t).exp() + 0.01 * (1e3 * t + run as f64).sin()
        )
        .unwrap();
    }
    let model = format!(
        "// </pre>{HOSTILE}\ntime t; param k = 1; state c = first(c); learn r(c) = choose(dense(1), dense(2, tanh) |> dense(1)) where r(0) == 0;
        der(c) = -k * r(c); output c from {HOSTILE:?}; train {{ data = \"runs.csv\"; experiment = \"run\"; }}"
    );
    fs::write(folder.join("runs.csv"), data).unwrap();
    fs::write(folder.join("m.orc"), model).unwrap();
    stdout(folder, &["train", "m.orc"]);
    stdout(folder, &["report", "m.fit"]);
    fs::read_to_string(folder.join("m.html")).unwrap()
}

#[test]
fn a_report_has_every_section_and_keeps_text_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let page = report(folder.path(), 40, 10);
    for heading in [
        "Errors",
        "Parameters",
        "Learned functions",
        "Measured and simulated",
        "Residuals",
        "Constraints",
        "Candidates",
        "Training",
        "Model",
    ] {
        assert!(page.contains(&format!("<h2>{heading}</h2>")), "{heading}");
    }
    // One chart of the function, one for each experiment, three of the residuals, and the curve.
    assert_eq!(page.matches("<svg").count(), 45);
    assert!(
        page.contains("&lt;img")
            && ["<img", "<script", "http", "NaN"].iter().all(|text| !page.contains(text))
    );

    fs::write(folder.path().join("runs.csv"), format!("run,t,{HOSTILE}\na,0,1\na,1,2\n")).unwrap();
    let without = orc(folder.path(), &["report", "m.fit"]);
    assert!(
        without.status.success()
            && String::from_utf8_lossy(&without.stderr).contains("not the data")
    );
    assert!(!fs::read_to_string(folder.path().join("m.html")).unwrap().contains("Residuals"));
}

#[test]
fn a_report_does_not_grow_with_the_rows() {
    let folder = tempfile::tempdir().unwrap();
    assert!(report(folder.path(), 2, 20_000).len() < 200_000);
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_and_prints_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let probe = "<script>document.title = [document.images.length, document.documentElement.scrollWidth > innerWidth,
        [...document.querySelectorAll('.charts > figure .dots, .charts > figure .learned')].filter(it => it.getBBox().width > 200).length]</script></body>";
    fs::write(
        folder.path().join("probe.html"),
        report(folder.path(), 8, 10).replace("</body>", probe),
    )
    .unwrap();
    let browse = |option: &str, page: &str| {
        let profile = format!("--user-data-dir={}", folder.path().join("profile").display());
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--no-first-run",
            &profile,
            option,
        ];
        Command::new("chromium")
            .current_dir(&folder)
            .args(flags)
            .arg(format!("file://{}", folder.path().join(page).display()))
            .output()
            .unwrap()
            .stdout
    };
    // No image has been injected, nothing overflows, and the curve and each experiment fill their charts.
    let shown = String::from_utf8(browse("--dump-dom", "probe.html")).unwrap();
    let drawn = shown
        .split_once("<title>0,false,")
        .and_then(|(_, rest)| rest.split_once('<')?.0.parse::<usize>().ok());
    assert!(drawn >= Some(9), "{}", &shown[..shown.len().min(300)]);
    browse("--print-to-pdf=m.pdf", "m.html");
    let pages = String::from_utf8_lossy(&fs::read(folder.path().join("m.pdf")).unwrap())
        .matches("/Type /Page\n")
        .count();
    assert!((2..=5).contains(&pages), "{pages}");
}

#[test]
fn a_draft_trains_as_it_is_written() {
    let rows = |line: fn(usize) -> String| (0..48).map(line).collect::<Vec<_>>().join("\n");
    let files = [
        (
            "Time (h),Lauf,Feed [L/h],X,2nd \"x\"",
            rows(|n| {
                format!(
                    "{},r{},{},{},{}",
                    n % 12,
                    n / 12,
                    n / 12,
                    (n % 12) as f64 * 0.1,
                    (n as f64).sin()
                )
            }),
            "der(x2nd_x)",
        ),
        (
            "T,if,kind,comment,Yield (%)",
            rows(|n| format!("{n},{},{},note {n},{}", n % 5, ["a", "b"][n % 2], n * n)),
            "input class kind[2]",
        ),
        (
            "a,regime",
            rows(|n| format!("{n},{}", ["low", "mid", "high"][n / 16])),
            "output class regime",
        ),
    ];
    for (headers, body, expected) in files {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("d.csv"), format!("{headers}\n{body}")).unwrap();
        stdout(folder.path(), &["new", "--data", "d.csv", "--out", "m.orc"]);
        assert!(fs::read_to_string(folder.path().join("m.orc")).unwrap().contains(expected));
        assert_eq!(
            orc(folder.path(), &["new", "--data", "d.csv", "--out", "m.orc"]).status.code(),
            Some(1)
        );
        stdout(folder.path(), &["train", "m.orc"]);
        stdout(folder.path(), &["report", "m.fit"]);
        assert_eq!(
            fs::read_to_string(folder.path().join("m.html")).unwrap().contains("Confusion"),
            expected.starts_with("output class")
        );
    }
}
