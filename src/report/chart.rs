//! Charts as SVG. Their size depends on their pixels, and not on the number of rows.

use std::collections::HashSet;
use std::fmt::Write;

use maud::{Markup, html};

const SIZE: [f64; 2] = [330.0, 230.0];
/// Where the least and the most of each axis are drawn.
const FRAME: [[f64; 2]; 2] = [[52.0, 320.0], [192.0, 10.0]];
/// Dots that fall into one square of this size are drawn once.
const GRAIN: f64 = 2.0;
/// From this many dots on, they are drawn finer.
const CROWD: usize = 400;

pub type Point = [f64; 2];

/// Each but the last two has a class of the style sheet.
pub enum Mark {
    Dots(&'static str, Vec<Point>),
    /// Its points are in the order of x.
    Line(&'static str, Vec<Point>),
    Area(&'static str, Vec<Point>),
    /// Quantiles of x, as a shaded strip along the axis.
    Strip(Vec<f64>),
    /// The line through the origin with this slope.
    Guide(f64),
}

pub struct Chart<'a> {
    pub title: Markup,
    pub axes: [&'a str; 2],
    /// Whether y is a logarithm to base 10.
    pub is_log: bool,
    pub marks: Vec<Mark>,
}

/// Round values within a range, each with its label.
fn ticks([least, most]: [f64; 2], count: f64, is_log: bool) -> Vec<(f64, String)> {
    let rough = (most - least) / count;
    let decade = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|lead| lead * decade)
        .into_iter()
        .find(|&step| step >= rough)
        .unwrap_or(10.0 * decade);
    let step = if is_log && most - least > 1.5 { step.max(1.0) } else { step };
    let size = least.abs().max(most.abs());
    let label = |value: f64| match () {
        () if is_log && step >= 1.0 => format!("1e{value:.0}"),
        () if is_log => crate::text::number(10f64.powf(value), 2),
        () if value == 0.0 => "0".into(),
        () if (1e-3..1e6).contains(&size) => {
            format!("{value:.*}", (-step.log10().floor()).max(0.0) as usize)
        }
        () => format!(
            "{value:.*e}",
            (value.abs().log10().floor() - step.log10().floor()).max(0.0) as usize
        ),
    };
    let multiples = ((least / step).ceil() as i64..=(most / step).floor() as i64).take(12);
    multiples.map(|multiple| multiple as f64 * step).map(|value| (value, label(value))).collect()
}

/// Of the points in each column of pixels, the first, the lowest, the highest and the last.
fn decimated(pixels: Vec<Point>) -> Vec<Point> {
    let extremes = |column: &[Point]| {
        let height = |a: &usize, b: &usize| column[*a][1].total_cmp(&column[*b][1]);
        let mut kept: Vec<usize> = [0, column.len() - 1]
            .into_iter()
            .chain((0..column.len()).min_by(height))
            .chain((0..column.len()).max_by(height))
            .collect();
        kept.sort_unstable();
        kept.dedup();
        kept.into_iter().map(|place| column[place]).collect::<Vec<_>>()
    };
    pixels.chunk_by(|a, b| a[0].floor() == b[0].floor()).flat_map(extremes).collect()
}

fn path(pixels: &[Point], first: char, later: char, end: &str) -> String {
    pixels.iter().enumerate().fold(String::new(), |mut path, (place, [x, y])| {
        let _ = write!(path, "{}{x:.1} {y:.1}{end}", if place == 0 { first } else { later });
        path
    })
}

impl Chart<'_> {
    fn range(&self, axis: usize) -> [f64; 2] {
        let points = self.marks.iter().flat_map(|mark| match mark {
            Mark::Dots(_, points) | Mark::Line(_, points) | Mark::Area(_, points) => &points[..],
            Mark::Strip(_) | Mark::Guide(_) => &[],
        });
        let finite = points.filter(|point| point.iter().all(|value| value.abs() < 1e300));
        match finite.fold([f64::INFINITY, f64::NEG_INFINITY], |[least, most], point| {
            [least.min(point[axis]), most.max(point[axis])]
        }) {
            [least, most] if least > most => [0.0, 1.0],
            [least, most] if most - least <= 1e-12 * most.abs() + 1e-300 => [-0.1, 0.1]
                .map(|side| least + side * if least.abs() < 1e-290 { 10.0 } else { least.abs() }),
            [least, most] => [least - 0.04 * (most - least), most + 0.04 * (most - least)],
        }
    }

    pub fn draw(self) -> Markup {
        let ranges = [self.range(0), self.range(1)];
        let along = |axis: usize, value: f64| {
            FRAME[axis][0]
                + (FRAME[axis][1] - FRAME[axis][0]) * (value - ranges[axis][0])
                    / (ranges[axis][1] - ranges[axis][0])
        };
        let pixels = |points: &[Point]| -> Vec<Point> {
            points
                .iter()
                .map(|&[x, y]| [along(0, x), along(1, y)])
                .filter(|pixel| pixel.iter().all(|value| value.abs() < 1e4))
                .collect()
        };
        let [[left, right], [bottom, top]] = FRAME;
        let mark = |mark: &Mark| match mark {
            Mark::Dots(class, points) => {
                let (mut dots, mut taken) = (pixels(points), HashSet::new());
                dots.retain(|pixel| taken.insert(pixel.map(|value| (value / GRAIN) as i16)));
                html!(path.dots.crowd[points.len() > CROWD].(class) d=(path(&dots, 'M', 'M', "h0")) {})
            }
            Mark::Line(class, points) => {
                html!(path.line.(class) d=(path(&decimated(pixels(points)), 'M', 'L', "")) {})
            }
            Mark::Area(class, points) => {
                html!(path.area.(class) d=(path(&pixels(points), 'M', 'L', "")) {})
            }
            Mark::Strip(quantiles) => {
                let edges: Vec<f64> =
                    quantiles.iter().map(|&value| along(0, value).clamp(left, right)).collect();
                let even = (edges[edges.len() - 1] - edges[0] + 1.0) / edges.len() as f64;
                html!(@for pair in edges.windows(2) {
                    @let width = (pair[1] - pair[0]).max(1.0);
                    rect.strip x=(format!("{:.1}", pair[0])) y=(bottom - 7.0) width=(format!("{width:.1}")) height="7" opacity=(format!("{:.2}", (0.4 * even / width).clamp(0.08, 0.9))) {}
                })
            }
            Mark::Guide(slope) => {
                let [from, to] = if *slope == 0.0 {
                    ranges[0]
                } else {
                    [ranges[0][0].max(ranges[1][0]), ranges[0][1].min(ranges[1][1])]
                };
                let is_shown = from < to && (ranges[1][0]..=ranges[1][1]).contains(&(slope * from));
                html!(@if is_shown { path.guide d=(path(&pixels(&[[from, slope * from], [to, slope * to]]), 'M', 'L', "")) {} })
            }
        };
        let (across, up) = (
            ticks(ranges[0], if ranges[0][1].abs() < 1e5 { 6.0 } else { 3.0 }, false),
            ticks(ranges[1], 6.0, self.is_log),
        );
        let grid = across
            .iter()
            .map(|(x, _)| format!("M{:.1} {top}V{bottom}", along(0, *x)))
            .chain(up.iter().map(|(y, _)| format!("M{left} {:.1}H{right}", along(1, *y))));
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox=(format!("0 0 {} {}", SIZE[0], SIZE[1])) role="img" aria-label=(format!("{} against {}", self.axes[1], self.axes[0])) {
                    path.grid d=(grid.collect::<String>()) {}
                    path.frame d=(format!("M{left} {top}V{bottom}H{right}")) {}
                    @for (x, label) in &across { text x=(along(0, *x).round()) y=(bottom + 14.0) { (label) } }
                    @for (y, label) in &up { text.up x=(left - 5.0) y=(along(1, *y).round() + 3.0) { (label) } }
                    text.name x=(left.midpoint(right)) y=(SIZE[1] - 6.0) { (self.axes[0]) }
                    text.name transform=(format!("translate(10 {}) rotate(-90)", top.midpoint(bottom))) { (self.axes[1]) }
                    @for own in &self.marks { (mark(own)) }
                }
            }
        }
    }
}
