//! The posterior mean of a process, as a sum over centres whose number only the data knows.

use super::{Graph, Id, Op};
use crate::differentiate::cotangents;

#[derive(Clone)]
pub struct Covariance {
    /// A variable, and a centre leaf.
    pub point: Id,
    pub centre: Id,
    pub coefficient: Id,
    /// The kernel between the two, and then its derivatives of each order with respect to the point.
    pub orders: Vec<Id>,
}

impl Graph {
    /// The gradient of each element of `value`, one after the other.
    pub fn gradients(&mut self, value: Id, wrt: Id) -> Id {
        let (one, zeros) = (self.number(1.0), self.numbers(0.0, self.width(wrt)));
        let elements = self.elements(value);
        let gradients: Vec<Id> = elements
            .into_iter()
            .map(|element| cotangents(self, &[(element, one)], &[wrt])[0].unwrap_or(zeros))
            .collect();
        self.concat(&gradients)
    }

    /// A derivative of the kernel between these arguments and the centre.
    pub fn covariance(&mut self, process: usize, order: u32, arguments: Id) -> Id {
        loop {
            let Covariance { point, ref orders, .. } = self.covariances[process];
            if let Some(&derivative) = orders.get(order as usize) {
                return self.substitute(&[derivative], &[(point, arguments)])[0];
            }
            let next = self.gradients(orders[orders.len() - 1], point);
            self.covariances[process].orders.push(next);
        }
    }

    pub fn expansion(&mut self, process: usize, order: u32, arguments: Id) -> Id {
        let width = self.width(arguments).pow(order);
        let sum = self.intern(Op::Expansion { process, order, arguments }, width);
        if !self.summands.contains_key(&sum) {
            let covariance = self.covariance(process, order, arguments);
            let parts = [
                self.numbers(0.0, width),
                self.absorb(self.covariances[process].coefficient, covariance),
            ];
            self.summands.insert(sum, parts);
        }
        sum
    }

    /// What an expansion starts from, and what it adds for each centre.
    pub fn summand(&self, expansion: Id) -> [Id; 2] {
        self.summands[&expansion]
    }
}
