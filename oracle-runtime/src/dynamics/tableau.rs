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
}

impl Tableau {
    /// A stage's weight at a share of the step.
    pub fn weight_at(&self, stage: usize, share: f64) -> f64 {
        self.dense[stage].iter().rev().fold(0.0, |sum, coefficient| (sum + coefficient) * share)
    }
}

pub const RK4: Tableau = Tableau {
    c: &[0.0, 0.5, 0.5, 1.0],
    a: &[&[], &[0.5], &[0.0, 0.5], &[0.0, 0.0, 1.0]],
    b: &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0],
    error: &[],
    dense: &[],
    order: 4,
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
                    let grown = |stage: usize| trunk.2[stage] * dot(tableau.a[stage], &branch.2);
                    let density = trunk.1 / f64::from(trunk.0) * f64::from(order) * branch.1;
                    trees.push((order, density, (0..tableau.c.len()).map(grown).collect()));
                }
            }
        }
        trees
    }

    fn dot(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    #[test]
    fn methods_meet_the_order_conditions() {
        for tableau in [RK4, TSIT5] {
            for (row, c) in tableau.a.iter().zip(tableau.c) {
                assert!((row.iter().sum::<f64>() - c).abs() < 1e-14);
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
