//! The kinds of leaves that a node depends on. They decide where it may stand and where it runs.

use super::Leaf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reads(u32);

impl Reads {
    pub const NONE: Reads = Reads(0);
    pub const PARAMETER: Reads = Reads(1);
    pub const SCALE: Reads = Reads(1 << 1);
    pub const TOTAL: Reads = Reads(1 << 2);
    pub const SUM: Reads = Reads(1 << 3);
    pub const STATE: Reads = Reads(1 << 4);
    pub const LOCAL: Reads = Reads(1 << 5);
    pub const TIME: Reads = Reads(1 << 6);
    /// What holds from one row to the next.
    pub const DATA: Reads = Reads(1 << 7);
    pub const LINEAR: Reads = Reads(1 << 8);
    pub const OBSERVED: Reads = Reads(1 << 9);
    pub const COORDINATE: Reads = Reads(1 << 10);
    pub const COTANGENT: Reads = Reads(1 << 11);
    pub const VARIABLE: Reads = Reads(1 << 12);
    pub const TANGENT: Reads = Reads(1 << 13);
    pub const UNKNOWN: Reads = Reads(1 << 14);
    /// The solution of equations.
    pub const ROOT: Reads = Reads(1 << 15);
    /// What the runtime decides about a lane. Such a leaf also counts as `DATA`.
    pub const FLAG: Reads = Reads(1 << 16);
    /// A derived column, which also counts as `DATA`.
    pub const DERIVED: Reads = Reads(1 << 17);
    pub const CENTRE: Reads = Reads(1 << 18);
    /// The posterior of a process with labels, and its evidence. Both also count as `PARAMETER`.
    pub const POSTERIOR: Reads = Reads(1 << 19);
    pub const EVIDENCE: Reads = Reads(1 << 20);

    pub const ANY: Reads = Reads(u32::MAX);
    /// What training moves.
    pub const ACTIVE: Reads = Reads::all(&[Reads::PARAMETER, Reads::STATE, Reads::LOCAL]);
    /// What moves between two rows without the solver's help.
    pub const CLOCK: Reads = Reads::all(&[Reads::TIME, Reads::LINEAR]);
    /// What comes with a row of the data.
    pub const ROW: Reads = Reads::all(&[Reads::STATE, Reads::CLOCK, Reads::DATA, Reads::OBSERVED]);
    /// What differs from lane to lane.
    pub const LANE: Reads =
        Reads::all(&[Reads::ROW, Reads::LOCAL, Reads::COORDINATE, Reads::COTANGENT, Reads::CENTRE]);
    /// What only the objective may read.
    pub const FIT: Reads =
        Reads::all(&[Reads::OBSERVED, Reads::TOTAL, Reads::VARIABLE, Reads::EVIDENCE]);
    /// All that keeps an expression from being a plain function of its arguments and the parameters.
    pub const PARTICULAR: Reads = Reads::all(&[
        Reads::ROW,
        Reads::LOCAL,
        Reads::TOTAL,
        Reads::EVIDENCE,
        Reads::ROOT,
        Reads::UNKNOWN,
        Reads::POSTERIOR,
    ]);
    /// What may be infinite or NaN.
    pub const UNBOUNDED: Reads = Reads::all(&[
        Reads::TOTAL,
        Reads::SUM,
        Reads::OBSERVED,
        Reads::COTANGENT,
        Reads::VARIABLE,
        Reads::TANGENT,
        Reads::DERIVED,
    ]);

    const fn all(kinds: &[Reads]) -> Reads {
        match kinds {
            [] => Reads::NONE,
            [first, rest @ ..] => Reads(first.0 | Reads::all(rest).0),
        }
    }

    pub fn any(self, of: Reads) -> bool {
        self.0 & of.0 != 0
    }

    pub fn of(leaf: Leaf) -> Reads {
        match leaf {
            Leaf::Parameter(_) | Leaf::Supplied { is_evidence: false, .. } => Reads::PARAMETER,
            Leaf::Supplied { .. } => Reads::PARAMETER | Reads::EVIDENCE,
            Leaf::Centre(_) => Reads::CENTRE,
            Leaf::Scale(_) | Leaf::Count(_) => Reads::SCALE,
            Leaf::Total { active: true, .. } => Reads::TOTAL | Reads::PARAMETER,
            Leaf::Total { active: false, .. } => Reads::TOTAL,
            Leaf::Sum(_) => Reads::SUM,
            Leaf::State(_) => Reads::STATE,
            Leaf::Local(_) => Reads::LOCAL,
            Leaf::Time => Reads::TIME,
            Leaf::Column(_) => Reads::DATA,
            Leaf::Counted | Leaf::Switch(_) | Leaf::Mode(_) | Leaf::Slope(_) => {
                Reads::DATA | Reads::FLAG
            }
            Leaf::Derived(_) => Reads::DATA | Reads::DERIVED,
            Leaf::Unknown(_) => Reads::UNKNOWN,
            Leaf::Linear(_) => Reads::LINEAR,
            Leaf::Observed(_) => Reads::OBSERVED,
            Leaf::Coordinate(_) => Reads::COORDINATE,
            Leaf::Cotangent(_) => Reads::COTANGENT,
            Leaf::Variable(_) => Reads::VARIABLE,
            Leaf::Tangent(_) => Reads::TANGENT,
        }
    }
}

impl std::ops::BitOr for Reads {
    type Output = Reads;

    fn bitor(self, other: Reads) -> Reads {
        Reads(self.0 | other.0)
    }
}
