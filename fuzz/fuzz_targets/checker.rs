#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Err(faults) = oracle_dsl::compile(source, &Default::default()) {
        faults.render(source, "model.orc", false);
    }
});
