//! Each learned function, drawn over its range.

use maud::{Markup, html};
use oracle_abi::{Learned, LearnedKind};
use oracle_runtime::{Model, Table, Trained};

use super::LEVEL;
use super::chart::{Chart, Mark, Point};

const POINTS: usize = 121;
/// The most numbers of the arguments, and of the result, that are drawn of one function.
const MOST_ARGUMENTS: usize = 12;
const MOST_RESULTS: usize = 6;

pub fn section<M: Model>(trained: &Trained<M>) -> Markup {
    let all = &trained.executable().description().learned;
    html! { @if !all.is_empty() {
        h2 { "Learned functions" }
        p.lead { "The band is the 95% interval, where the fit has one. The strip along the axis shows where the training data lay; beyond it the curve is dashed. A band that runs off is cut at three times the curve's height." }
        @for (place, learned) in all.iter().enumerate() {
            h3 { code { (learned.name) "(" (learned.arguments.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ")) ")" } span.aside { (learned.architecture) } }
            @match learned.kind {
                LearnedKind::Recurrent => p.lead { "It is recurrent, so its arguments alone do not give its value." },
                _ => .charts.pairs[learned.arity() * learned.width < 3] { @for element in 0..learned.arity().min(MOST_ARGUMENTS) { (sweep(trained, place, learned, element)) } },
            }
            @if learned.arity() > MOST_ARGUMENTS { p.lead { "Only the first " (MOST_ARGUMENTS) " of its " (learned.arity()) " numbers are drawn." } }
        }
    }}
}

/// One argument runs over its range, and the others rest at their medians.
fn sweep<M: Model>(trained: &Trained<M>, place: usize, learned: &Learned, swept: usize) -> Markup {
    let arguments: Vec<_> = learned
        .arguments
        .iter()
        .flat_map(|argument| std::iter::repeat_n(argument, argument.width))
        .collect();
    let ends =
        |element: usize| trained.seen(place, element).map(|seen| [seen[0], seen[seen.len() - 1]]);
    let range = |element: usize| {
        arguments[element]
            .range
            .or(arguments[element].spanned)
            .or(ends(element))
            .unwrap_or([-1.0, 1.0])
    };
    let ([from, to], [least, most]) = (range(swept), ends(swept).unwrap_or(range(swept)));
    let xs: Vec<f64> =
        (0..POINTS).map(|step| from + (to - from) * step as f64 / (POINTS - 1) as f64).collect();
    let rest = |element: usize| {
        trained
            .seen(place, element)
            .map_or(range(element)[0].midpoint(range(element)[1]), |seen| seen[seen.len() / 2])
    };
    let column = |element: usize| {
        (
            learned.argument_name(element),
            if element == swept { xs.clone() } else { vec![rest(element); POINTS] },
        )
    };
    let found = Table::from_columns((0..arguments.len()).map(column)).and_then(|table| {
        trained
            .predict_function_interval(&learned.name, &table, LEVEL)
            .or_else(|_| trained.predict_function(&learned.name, &table))
    });
    let (Ok(found), argument) = (found, learned.argument_name(swept)) else { return html!() };
    let chart = |result: usize| {
        let name = if learned.width > 1 {
            format!("{}{result}", learned.name)
        } else {
            learned.name.clone()
        };
        let curve = |end: &str| -> Vec<Point> {
            xs.iter()
                .zip(found.numbers(&format!("{name}{end}")).unwrap_or_default())
                .map(|(&x, &y)| [x, y])
                .collect()
        };
        let (whole, leeway) = (curve(""), (to - from) / POINTS as f64);
        // A band that runs off would flatten the curve.
        let [low, high] =
            whole.iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], point| {
                [low.min(point[1]), high.max(point[1])]
            });
        let room = (high - low).max(0.05 * high.abs());
        let band = curve("_low")
            .into_iter()
            .chain(curve("_high").into_iter().rev())
            .map(|[x, y]| [x, y.max(low - room).min(high + room)]);
        let inside = whole
            .iter()
            .copied()
            .filter(|point| (least - leeway..=most + leeway).contains(&point[0]))
            .collect();
        let mut marks = vec![
            Mark::Area("band", band.collect()),
            Mark::Line("beyond", whole),
            Mark::Line("learned", inside),
        ];
        marks.extend(trained.seen(place, swept).map(|seen| Mark::Strip(seen.to_vec())));
        let title = html!(b { (name) } " over " (argument) @if arguments.len() > 1 { span.aside { "others at their medians" } });
        Chart { title, axes: [&argument, &name], is_log: false, marks }.draw()
    };
    html!(@for result in 0..learned.width.min(MOST_RESULTS) { (chart(result)) })
}
