#![no_main]

use std::sync::LazyLock;

use ml_oracle::{Model, Table};

ml_oracle::include_oracle!("seed.orc");

static SEED: LazyLock<Seed> = LazyLock::new(Seed::new);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(table) = Table::read(bytes, "data") {
        drop((table.columns(), SEED.evaluate(&table, None)));
    }
});
