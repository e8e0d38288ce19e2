#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| drop(oracle_grammar::parse(source)));
