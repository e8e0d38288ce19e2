ml_oracle::oracle! {
    model Decay;
    param rate = 1;
    input x;
    output y = exp(-rte * x);
    output z[2] = [1, 2] + [x, x, x];
}

fn main() {}
