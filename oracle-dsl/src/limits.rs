//! The sizes past which a model is refused. `docs/language.md` states them.

/// The bytes of a model's text.
pub const SOURCE: usize = oracle_grammar::MAX_SOURCE;
/// The numbers in a vector, and the units in a layer.
pub const WIDTH: usize = 65_536;
/// The numbers in the state, and in an output.
pub const RESULTS: usize = 4096;
/// The learned values without `per`.
pub const PARAMETERS: usize = 50_000_000;
/// The same for `least_squares`, whose memory grows with their square.
pub const LEAST_SQUARES: usize = 4000;
/// The operations of a model after its functions and derivatives are expanded.
pub const NODES: usize = 200_000;
/// The numbers that a function keeps for a block of rows.
pub const MEMORY: usize = 200_000_000;
/// How deep expressions nest, through the names and functions that they use.
pub const DEPTH: usize = 6000;
/// The conditions and kinks on time in all `der`s.
pub const SWITCHES: usize = 128;
/// The unknowns, and those of them that must be solved together.
pub const UNKNOWNS: usize = 1000;
pub const BLOCK: usize = oracle_abi::MOST_UNKNOWNS;
/// The numbers that a process takes, and its inducing points.
pub const PROCESS_ARGUMENTS: usize = 1000;
pub const INDUCING: usize = 2000;
/// The partial derivatives of a process that a `diff` and its own derivative need.
pub const PROCESS_DERIVATIVES: usize = 10_000;
/// The numbers that one `require` compares, and the constraints of one function.
pub const REQUIRED: usize = 256;
pub const CONSTRAINTS: usize = 64;
/// The candidates of a search.
pub const CANDIDATES: usize = 1000;
/// The folds, and the members of an ensemble.
pub const FITS: usize = 100_000;
/// The ranges of a box.
pub const DIMENSIONS: usize = 64;
/// The points in a box.
pub const POINTS: usize = oracle_abi::MOST_POINTS;
/// The steps of `rk4` between two rows.
pub const STEPS: usize = oracle_abi::MOST_STEPS;
/// Any other count, such as epochs or rows.
pub const COUNT: usize = 1_000_000_000;

/// Enough for [`DEPTH`] in an unoptimised build. Untouched pages cost nothing.
pub(crate) const STACK: usize = 256 << 20;
