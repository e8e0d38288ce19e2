ml_oracle::oracle! {
    model Line;
    param slope = 1;
    input x;
    output y = slope * x;
}

fn gain(parameters: LineParameters) -> f64 {
    parameters.slop
}

fn main() {}
