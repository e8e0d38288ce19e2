//! From the winning job to a fit: metrics, uncertainty, and what it has seen.

use oracle_abi::Start;

use super::{Done, Study};
use crate::api::in_precision;
use crate::data::doubts;
use crate::fit::{Probes, Simulation};
use crate::predict::{mean_of, ranges};
use crate::real::narrow;
use crate::train::{Unseen, advice, has_hidden_layers, metrics, uncertainty};
use crate::{Fit, Real, Result, Tensor, Typed, Values, verify};

pub fn fit(study: &Study, done: Done, members: Vec<Done>) -> Result<Fit> {
    in_precision!(study.candidates[done.job.candidate], typed => fit_in(study, typed, done, members))
}

fn fit_in<T: Real>(study: &Study, typed: Typed<T>, done: Done, members: Vec<Done>) -> Result<Fit> {
    let (model, Done { job, parameters, mut scales, mut summary, settled, .. }) =
        (typed.model, done);
    let train = study.train(job.candidate, job.fold)?;
    let (seen, checksum) =
        (train.experiments.names.clone(), study.train(job.candidate, None)?.checksum());
    let mut engine = typed.bind(train)?;

    // A group that a member has not drawn keeps the value of the fit on all rows.
    let whole = engine.adopt(&parameters, &scales).0;
    let completed = |member: Done| {
        let mut own = whole.clone();
        member
            .parameters
            .write(&engine.binding, &mut own)
            .into_iter()
            .for_each(|place| own[place] = whole[place]);
        (Values::from_vector(&engine.binding, &own), member.scales)
    };
    let members: Vec<(Values, Values)> = members.into_iter().map(completed).collect();
    let alone = [(parameters.clone(), scales.clone())];
    let voters = if members.is_empty() { &alone[..] } else { &members };

    let mut states = Vec::new();
    let predictions = mean_of(model, voters, |parameters, scales| {
        let values = narrow(&engine.adopt(parameters, scales).0);
        states = engine.states(&values).map_err(|failure| engine.explain(failure))?;
        Ok(engine.evaluate(&model.program.predict, None, &values, &states))
    })?;
    summary.train = metrics::of(model, &engine.binding.data.sheet, &predictions.mean);
    drop(predictions);
    engine.adopt(&parameters, &scales);
    scales.0.extend(ranges::seen(&mut engine, &narrow(&whole), &states));
    scales.0.extend(
        doubts::spacing(model, study.whole(job.candidate))
            .map(|step| (doubts::SPACING.into(), Tensor::vector(vec![step]))),
    );
    let held_out = [
        ("validation", study.validation(job.candidate, None), &mut summary.validation),
        ("test", study.test(job.candidate), &mut summary.test),
    ];
    for (name, data, metrics) in held_out {
        let Some(data) = data else { continue };
        let learns_starts =
            model.parameters.iter().any(|it| matches!(it.start, Start::Estimated(_)));
        if name == "validation"
            && learns_starts
            && model.settings.warmup == 0
            && data.experiments.names.iter().any(|name| !seen.contains(name))
        {
            summary.notes.push("held-out experiments start from the mean of the learned start values; with `warmup = n;` they set their own".into());
        }
        let mut part = Unseen::new(typed, data, Some(&seen))?;
        // A fit is worth keeping even if it fails on rows that it has not seen.
        match mean_of(model, voters, |parameters, scales| part.predict(parameters, scales)) {
            Ok(predictions) => {
                *metrics = metrics::of(model, &part.engine.binding.data.sheet, &predictions.mean);
                if name == "test" {
                    summary.notes.extend(part.outside(&parameters, &scales).into_iter().take(1));
                }
            }
            Err(why) => summary.notes.push(format!("there are no {name} metrics: {}", why.message)),
        }
        if metrics.is_empty() && part.engine.binding.counts.iter().all(|&count| count == 0) {
            summary.notes.push(format!("the {name} rows have no measurement to compare with"));
        }
    }

    summary.notes.extend(advice::notes(&mut engine, &narrow(&whole), &summary));
    summary.constraints.splice(0..0, verify::constructions(model, &parameters, &scales));
    let is_settled = !summary.interrupted && (settled || !has_hidden_layers(model));
    let deviations = uncertainty::assess(&mut engine, &whole, is_settled, &mut summary);
    let executable = &study.candidates[job.candidate];
    Ok(Fit {
        probes: Probes::around(typed, &engine.binding.data, &states, &parameters, &scales)?,
        source: executable.source().to_owned(),
        constants: executable.constants().to_vec(),
        picks: model.picks.clone(),
        files: Default::default(),
        classes: study.classes.clone(),
        simulation: Simulation::of_training(&model.settings, checksum),
        parameters,
        summary,
        scales,
        deviations,
        members,
    })
}
