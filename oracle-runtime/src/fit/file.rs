//! A fit as one safetensors file. `docs/fits.md` describes the format.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Write};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Files, Fit, Probes, Simulation, Summary, Tensor, Values};
use crate::{Classes, Error, Result};

const FORMAT: u32 = 1;
/// The one key of the file's metadata.
const KEY: &str = "ml-oracle";

/// What the names in a set of tensors start with: the parameters, the scales, the probes' arguments and results,
/// the deviations, and then each member's parameters and scales.
fn prefix(set: usize) -> String {
    match ["", "scale/", "probe/", "expect/", "deviation/"].get(set) {
        Some(&prefix) => prefix.into(),
        None => format!("member/{}/{}", (set - 5) / 2, ["scale/", ""][set % 2]),
    }
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    /// CRC-32 of `fit` as it is written, then of each tensor in the order that `fit` lists.
    checksum: u32,
    fit: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    source: String,
    constants: Vec<(String, f64)>,
    /// In hexadecimal, since readers of JSON round large numbers.
    identity: String,
    epsilon: f64,
    settings: Simulation,
    classes: Classes,
    /// The names of the tensors, set by set.
    tensors: Vec<Vec<String>>,
    /// The labels along the first axis of each parameter with `per`.
    groups: BTreeMap<String, Vec<String>>,
    summary: Summary,
    #[serde(default)]
    picks: Vec<usize>,
    #[serde(default)]
    files: Files,
}

impl Fit {
    pub fn to_bytes(&self) -> Vec<u8> {
        let own = [
            &self.parameters,
            &self.scales,
            &self.probes.arguments,
            &self.probes.results,
            &self.deviations,
        ];
        let sets: Vec<&Values> = own
            .into_iter()
            .chain(self.members.iter().flat_map(|(parameters, scales)| [parameters, scales]))
            .collect();
        let header = Header {
            source: self.source.clone(),
            constants: self.constants.clone(),
            identity: format!("{:016x}", self.probes.identity),
            epsilon: self.probes.epsilon,
            settings: self.simulation.clone(),
            classes: self.classes.clone(),
            tensors: sets
                .iter()
                .map(|set| set.0.iter().map(|(name, _)| name.clone()).collect())
                .collect(),
            groups: self
                .parameters
                .0
                .iter()
                .filter_map(|(name, tensor)| Some((name.clone(), tensor.groups.clone()?)))
                .collect(),
            summary: self.summary.clone(),
            picks: self.picks.clone(),
            files: self.files.clone(),
        };
        let fit =
            serde_json::value::to_raw_value(&header).expect("the header has only strings as keys");
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(fit.get().as_bytes());
        let mut tensors = Vec::new();
        for (prefix, (name, tensor)) in (0..)
            .zip(sets)
            .flat_map(|(place, set)| set.0.iter().map(move |entry| (prefix(place), entry)))
        {
            let bytes: Vec<u8> =
                tensor.numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
            let shape: Vec<usize> =
                tensor.groups.iter().map(Vec::len).chain(tensor.shape.iter().copied()).collect();
            checksum.update(&bytes);
            tensors.push((format!("{prefix}{name}"), shape, bytes));
        }
        let envelope =
            serde_json::to_string(&Envelope { format: FORMAT, checksum: checksum.finalize(), fit })
                .expect("it is plain data");
        let views = tensors.iter().map(|(name, shape, bytes)| {
            (
                name,
                TensorView::new(Dtype::F64, shape.clone(), bytes)
                    .expect("the numbers fill the shape"),
            )
        });
        safetensors::serialize(views, Some(HashMap::from([(KEY.to_owned(), envelope)])))
            .expect("the tensors are valid")
    }

    /// Whether bytes start as a fit does: with the length of its header, which is no text.
    #[doc(hidden)]
    pub fn is_recognised(bytes: &[u8]) -> bool {
        bytes.get(4..9) == Some(b"\0\0\0\0{")
    }

    /// `origin` is what messages call these bytes.
    pub fn from_bytes(bytes: &[u8], origin: &str) -> Result<Fit> {
        let foreign = || {
            Error::new(format!("{origin} is not a fit, or not a whole one"))
                .help("`orc train` makes a fit")
        };
        let damaged = || {
            Error::new(format!("{origin} is damaged: its contents have changed since it was saved"))
        };
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|_| foreign())?;
        let envelope = metadata
            .metadata()
            .as_ref()
            .and_then(|metadata| metadata.get(KEY))
            .ok_or_else(foreign)?;
        let Version { format } = serde_json::from_str(envelope).map_err(|_| damaged())?;
        if format != FORMAT {
            return Err(Error::new(format!(
                "{origin} has format {format}, and this release reads format {FORMAT}"
            ))
            .help("update ml-oracle"));
        }
        Fit::decode(bytes, envelope).ok_or_else(damaged)
    }

    fn decode(bytes: &[u8], envelope: &str) -> Option<Fit> {
        let (file, envelope): (_, Envelope) =
            (SafeTensors::deserialize(bytes).ok()?, serde_json::from_str(envelope).ok()?);
        let Header {
            source,
            constants,
            identity,
            epsilon,
            settings,
            classes,
            tensors,
            groups,
            summary,
            picks,
            files,
        } = serde_json::from_str(envelope.fit.get()).ok()?;
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(envelope.fit.get().as_bytes());
        let mut sets = vec![Values::default(); tensors.len().max(5)];
        for ((set, names), prefix) in sets.iter_mut().zip(tensors).zip((0..).map(prefix)) {
            for name in names {
                let key = format!("{prefix}{name}");
                let view = file
                    .tensor(&key)
                    .ok()
                    .filter(|view| view.dtype() == Dtype::F64 && !view.data().is_empty())?;
                checksum.update(view.data());
                let groups = groups
                    .get(&name)
                    .filter(|_| {
                        prefix.is_empty()
                            || prefix.starts_with("member/") && !prefix.ends_with("scale/")
                    })
                    .cloned();
                let shape =
                    view.shape().strip_prefix(groups.as_ref().map(Vec::len).as_slice())?.to_vec();
                let numbers = view
                    .data()
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&bytes| f64::from_le_bytes(bytes))
                    .collect();
                set.0.push((name, Tensor { shape, groups, numbers }));
            }
        }
        let members = sets
            .split_off(5)
            .as_chunks()
            .0
            .iter()
            .cloned()
            .map(|[parameters, scales]| (parameters, scales))
            .collect();
        let [parameters, scales, arguments, results, deviations] = sets.try_into().ok()?;
        let fit = Fit {
            source,
            constants,
            parameters,
            classes,
            summary,
            scales,
            picks,
            files,
            deviations,
            members,
            simulation: settings,
            probes: Probes {
                identity: u64::from_str_radix(&identity, 16).ok()?,
                epsilon,
                arguments,
                results,
            },
        };
        (checksum.finalize() == envelope.checksum).then_some(fit)
    }

    pub fn load(path: impl AsRef<Path>) -> Result<Fit> {
        Fit::from_bytes(&Fit::read_or(path.as_ref(), 0)?, &path.as_ref().display().to_string())
    }

    /// The bytes of a fit; or of another file, up to a little more than `most`.
    #[doc(hidden)]
    pub fn read_or(path: &Path, most: u64) -> Result<Vec<u8>> {
        let read = || {
            let (mut file, mut bytes) = (std::fs::File::open(path)?.take(16), Vec::new());
            file.read_to_end(&mut bytes)?;
            file.set_limit(if Fit::is_recognised(&bytes) { u64::MAX } else { most });
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        read().map_err(|why: std::io::Error| {
            Error::new(format!("cannot read {}: {why}", path.display()))
        })
    }

    /// Replaces the file in one step, so that it is either the old one or the new one, whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        write_whole(path, &self.to_bytes())
            .map_err(|why| Error::new(format!("cannot save {}: {why}", path.display())))
    }
}

/// Replaces a file in one step.
pub fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe is written to, never replaced.
        return std::fs::write(path, bytes);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file =
        tempfile::Builder::new().prefix(".fit-").make_in(path.parent().unwrap_or(&path), create)?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failed| failed.error)
}
