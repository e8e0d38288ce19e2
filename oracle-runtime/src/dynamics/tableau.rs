//! Runge-Kutta methods, as their coefficients.

pub const MOST_STAGES: usize = 7;

pub struct Tableau {
    /// When each stage is evaluated, as a share of the step.
    pub c: &'static [f64],
    /// How each stage's state combines the slopes before it.
    pub a: &'static [&'static [f64]],
    /// How the next state combines the slopes. Stages past its end serve the rest alone.
    pub b: &'static [f64],
    /// How the error estimate combines the slopes. A method of fixed steps has none.
    pub error: &'static [f64],
    /// Each stage's weight within a step, as the coefficients of θ, θ², θ³ and θ⁴.
    pub dense: &'static [[f64; 4]],
    pub order: i32,
    /// The weight of its own slope in each stage but the first; 0 in an explicit method.
    pub diagonal: f64,
}

impl Tableau {
    pub fn is_implicit(&self) -> bool {
        self.diagonal > 0.0
    }

    /// Each stage's weight for one of the [`Self::powers`].
    pub fn dense_weights(&self, power: usize) -> impl Iterator<Item = f64> {
        let whole = self.b.iter().filter(move |_| self.dense.is_empty() && power == 0);
        self.dense.iter().map(move |weights| weights[power]).chain(whole.copied())
    }

    /// Of a share of the step. A method without an interpolant is read at the step's end.
    #[inline(always)]
    pub fn powers(&self, share: f64) -> [f64; 4] {
        let square = share * share;
        if self.dense.is_empty() {
            [1.0, 0.0, 0.0, 0.0]
        } else {
            [share, square, square * share, square * square]
        }
    }

    /// A stage's weight at a share of the step.
    pub fn weight_at(&self, stage: usize, share: f64) -> f64 {
        let Some(weights) = self.dense.get(stage) else { return self.b[stage] };
        weights.iter().rev().fold(0.0, |sum, weight| (sum + weight) * share)
    }
}

pub const RK4: Tableau = Tableau {
    c: &[0.0, 0.5, 0.5, 1.0],
    a: &[&[], &[0.5], &[0.0, 0.5], &[0.0, 0.0, 1.0]],
    b: &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0],
    error: &[],
    dense: &[],
    order: 4,
    diagonal: 0.0,
};

const TSIT5_WEIGHTS: &[f64] = &[
    0.09646076681806523,
    0.01,
    0.4798896504144996,
    1.379008574103742,
    -3.290069515436081,
    2.324710524099774,
];

/// Tsitouras's pair of orders 5 and 4, with its interpolant of order 4.
pub const TSIT5: Tableau = Tableau {
    c: &[0.0, 0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0],
    a: &[
        &[],
        &[0.161],
        &[-0.008480655492356989, 0.335480655492357],
        &[2.8971530571054935, -6.359448489975075, 4.3622954328695815],
        &[5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
        &[
            5.86145544294642,
            -12.92096931784711,
            8.159367898576159,
            -0.071584973281401,
            -0.028269050394068383,
        ],
        TSIT5_WEIGHTS,
    ],
    b: TSIT5_WEIGHTS,
    error: &[
        -0.0017800110522257772,
        -0.0008164344596567469,
        0.007880878010261995,
        -0.1447110071732629,
        0.5823571654525552,
        -0.45808210592918697,
        0.015151515151515152,
    ],
    dense: &[
        [1.0, -2.763706197274826, 2.9132554618219126, -1.0530884977290216],
        [0.0, 0.1317, -0.2234, 0.1017],
        [0.0, 3.9302962368947516, -5.941033872131505, 2.490627285651253],
        [0.0, -12.411077166933676, 30.33818863028232, -16.548102889244902],
        [0.0, 37.50931341651104, -88.1789048947664, 47.37952196281928],
        [0.0, -27.896526289197286, 65.09189467479366, -34.87065786149661],
        [0.0, 1.5, -4.0, 2.5],
    ],
    order: 5,
    diagonal: 0.0,
};

const ESDIRK4_WEIGHTS: [f64; 6] =
    [82889.0 / 524892.0, 0.0, 15625.0 / 83664.0, 69875.0 / 102672.0, -2260.0 / 8211.0, 0.25];

/// Kennedy and Carpenter's L-stable pair of orders 4 and 3. Its last stage is its result. It has no
/// interpolant, so rows are read at the ends of its steps.
pub const ESDIRK4: Tableau = {
    let b = ESDIRK4_WEIGHTS;
    Tableau {
        c: &[0.0, 0.5, 83.0 / 250.0, 31.0 / 50.0, 17.0 / 20.0, 1.0],
        a: &[
            &[],
            &[0.25],
            &[8611.0 / 62500.0, -1743.0 / 31250.0],
            &[5012029.0 / 34652500.0, -654441.0 / 2922500.0, 174375.0 / 388108.0],
            &[
                15267082809.0 / 155376265600.0,
                -71443401.0 / 120774400.0,
                730878875.0 / 902184768.0,
                2285395.0 / 8070912.0,
            ],
            &[b[0], b[1], b[2], b[3], b[4]],
        ],
        b: &ESDIRK4_WEIGHTS,
        error: &[
            b[0] - 4586570599.0 / 29645900160.0,
            0.0,
            b[2] - 178811875.0 / 945068544.0,
            b[3] - 814220225.0 / 1159782912.0,
            b[4] + 3700637.0 / 11593932.0,
            b[5] - 61727.0 / 225920.0,
        ],
        dense: &[],
        order: 4,
        diagonal: 0.25,
    }
};

#[cfg(test)]
mod tests {
    use super::*;

    /// For each rooted tree up to order 5: its order, its density, and its value at each stage.
    fn trees(tableau: &Tableau) -> Vec<(i32, f64, Vec<f64>)> {
        let mut trees = vec![(1, 1.0, vec![1.0; tableau.c.len()])];
        for order in 2..=5 {
            // Every tree is a smaller one with one more branch at its root.
            for (trunk, branch) in trees
                .clone()
                .iter()
                .flat_map(|trunk| trees.clone().into_iter().map(move |branch| (trunk, branch)))
                .collect::<Vec<_>>()
            {
                if trunk.0 + branch.0 == order {
                    let grown = |stage: usize| {
                        trunk.2[stage]
                            * (dot(tableau.a[stage], &branch.2)
                                + own(tableau, stage) * branch.2[stage])
                    };
                    let density = trunk.1 / f64::from(trunk.0) * f64::from(order) * branch.1;
                    trees.push((order, density, (0..tableau.c.len()).map(grown).collect()));
                }
            }
        }
        trees
    }

    fn own(tableau: &Tableau, stage: usize) -> f64 {
        if stage > 0 { tableau.diagonal } else { 0.0 }
    }

    fn dot(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    #[test]
    fn methods_meet_the_order_conditions() {
        for tableau in [RK4, TSIT5, ESDIRK4] {
            for (stage, (row, c)) in tableau.a.iter().zip(tableau.c).enumerate() {
                assert!((row.iter().sum::<f64>() + own(&tableau, stage) - c).abs() < 1e-14);
            }
            for (order, density, values) in
                trees(&tableau).iter().filter(|tree| tree.0 <= tableau.order)
            {
                let error = dot(tableau.b, values) - 1.0 / density;
                assert!(error.abs() < 1e-13, "order {order} is off by {error:e}");
            }
        }
    }

    #[test]
    fn the_implicit_estimate_has_order_three() {
        for (_, _, values) in trees(&ESDIRK4).iter().filter(|tree| tree.0 <= 3) {
            assert!(dot(ESDIRK4.error, values).abs() < 1e-14);
        }
    }

    #[test]
    fn the_estimate_and_the_interpolant_have_order_four() {
        for (order, density, values) in trees(&TSIT5).iter().filter(|tree| tree.0 <= 4) {
            assert!(dot(TSIT5.error, values).abs() < 1e-14);
            for share in [0.3, 0.8, 1.0] {
                let weights: Vec<f64> = (0..7).map(|stage| TSIT5.weight_at(stage, share)).collect();
                assert!((dot(&weights, values) - share.powi(*order) / density).abs() < 1e-13);
            }
        }
    }
}
