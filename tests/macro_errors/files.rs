ml_oracle::include_oracle!("absent.orc");
ml_oracle::include_oracle!("wrong.orc");

fn main() {}
