//! A changed fit gets a checksum that suits it, so that what lies behind that check is tried too.

#![no_main]

use std::collections::HashMap;
use std::sync::LazyLock;

use ml_oracle::{Fit, Model, Table};
use safetensors::SafeTensors;
use serde_json::value::RawValue;

ml_oracle::include_oracle!("seed.orc");

static SEED: LazyLock<Seed> = LazyLock::new(Seed::new);

fn resealed(bytes: &[u8]) -> Option<Vec<u8>> {
    let (file, (_, metadata)) = (SafeTensors::deserialize(bytes).ok()?, SafeTensors::read_metadata(bytes).ok()?);
    let envelope: HashMap<String, Box<RawValue>> = serde_json::from_str(metadata.metadata().as_ref()?.get("ml-oracle")?).ok()?;
    let (fit, mut checksum) = (envelope.get("fit")?.get(), crc32fast::Hasher::new());
    checksum.update(fit.as_bytes());
    let sets: Vec<Vec<String>> = serde_json::from_value(serde_json::from_str::<serde_json::Value>(fit).ok()?.get("tensors")?.clone()).ok()?;
    let members = (0..).flat_map(|member| [format!("member/{member}/"), format!("member/{member}/scale/")]);
    for (prefix, names) in ["", "scale/", "probe/", "expect/", "deviation/"].map(String::from).into_iter().chain(members).zip(sets) {
        for name in names {
            checksum.update(file.tensor(&format!("{prefix}{name}")).ok()?.data());
        }
    }
    let envelope = format!(r#"{{"format":1,"checksum":{},"fit":{fit}}}"#, checksum.finalize());
    safetensors::serialize(file.tensors(), Some([("ml-oracle".to_owned(), envelope)].into())).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(fit) = Fit::from_bytes(resealed(bytes).as_deref().unwrap_or(bytes), "fit") else { return };
    let Ok(trained) = SEED.with_fit(fit) else { return };
    let data = Table::read(&include_bytes!("seed.csv")[..], "data").unwrap();
    drop((trained.predict_interval(&data, 0.9), trained.verify(), trained.predictor(), trained.parameters(), trained.std_errors()));
});
