//! The pairs of constraints that no function meets, or that no construction here does.

use super::Kind::*;
use super::{Clause, Constraints, refusal};
use crate::check::Result;

const ONLY_CONSTANT: &str = "only a constant meets both";
const NONE: &str = "no function meets both";
pub const UNBUILT: &str = "no construction keeps them all";

impl Constraints {
    pub(super) fn check_pairs(&self) -> Result<()> {
        for (place, later) in self.clauses.iter().enumerate() {
            for earlier in &self.clauses[..place] {
                if let Some(why) = self.clash(earlier, later).or_else(|| self.clash(later, earlier))
                {
                    return Err(refusal(&[earlier, later], why));
                }
            }
        }
        Ok(())
    }

    fn clash(&self, a: &Clause, b: &Clause) -> Option<&'static str> {
        let meet = a.arguments.iter().any(|argument| b.arguments.contains(argument));
        let is_point = b.arguments.len() == self.widths.len();
        Some(match (a.kind, b.kind) {
            (Slope(up), Slope(down)) if meet && up != down => ONLY_CONSTANT,
            (Periodic(_), Slope(_) | Curve(_)) | (Mirror(1.0), Slope(_)) if meet => ONLY_CONSTANT,
            (Periodic(first), Periodic(second)) if meet && first != second => UNBUILT,
            (Curve(up), Curve(down)) if up != down => {
                if meet {
                    "only a straight line meets both"
                } else {
                    UNBUILT
                }
            }
            (Mirror(1.0), Mirror(-1.0)) if meet => ONLY_CONSTANT,
            (Mirror(-1.0), Slope(_))
                if b.arguments.iter().any(|argument| !a.arguments.contains(argument)) =>
            {
                "the mirror image has the opposite slope"
            }
            (Mirror(-1.0), Curve(_)) => "the mirror image bends the other way",
            (Mirror(-1.0), Range([lower, upper])) if lower >= 0.0 || upper <= 0.0 => {
                "an odd function takes both signs"
            }
            (Mirror(-1.0), Pin(_, Some(value)))
                if value != 0.0 && b.place(a.arguments[0]).is_none_or(|at| at == 0.0) =>
            {
                NONE
            }
            (Mirror(-1.0), Pin(_, Some(value)))
                if value < self.range()[0] || value > self.range()[1] =>
            {
                "its mirror image lies outside the bounds"
            }
            (Range([lower, _]), Range([_, upper])) if lower >= upper => NONE,
            (Range([lower, upper]), Pin(_, Some(value))) if value < lower || value > upper => {
                "the value lies outside the bounds"
            }
            (Definite(_), Slope(_) | Periodic(_) | Mirror(-1.0)) => NONE,
            (Definite(up), Definite(down)) if up != down => NONE,
            (Definite(up), Curve(down)) if up != down => NONE,
            (Definite(sign), Range([lower, upper]))
                if lower > 0.0 || upper < 0.0 || (sign * lower).max(sign * upper) == 0.0 =>
            {
                NONE
            }
            (Definite(_), Pin(_, value))
                if !(is_point && value == Some(0.0) && b.at.iter().all(|&at| at == 0.0)) =>
            {
                UNBUILT
            }
            (Definite(_), Lipschitz(_)) => UNBUILT,
            (Pin(_, None), other) if !matches!(other, Pin(..) | Smooth(_)) => {
                "beside other constraints, a pinned value must be a constant"
            }
            _ => return None,
        })
    }
}
