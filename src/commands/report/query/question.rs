//! What somebody asks of a rollup, checked against it.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::commands::report::{show_bucket, unknown};
use crate::core::expr::parse_instant;
use crate::core::problem::Problem;
use crate::core::rollup::{BucketSize, Bucketer, Rollup, Shape};
use crate::core::value::OwnedValue;
use crate::error::{Error, Result};

/// The options of `query`, which `/api/query` takes too.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct QueryOptions {
    /// From this date or time on, in the rollup's zone unless it has an offset
    #[arg(long, value_name = "WHEN")]
    pub from: Option<String>,
    /// Up to, but without, this date or time
    #[arg(long, value_name = "WHEN")]
    pub to: Option<String>,
    /// Only rows with this value in a `group_by` field; give it once for each field
    #[arg(long, value_name = "FIELD=VALUE")]
    pub key: Vec<String>,
    /// Keep these `group_by` fields and merge over the others; with none, merge all keys
    #[arg(long, value_name = "FIELD,...", value_delimiter = ',', num_args = 0..=1)]
    pub by: Option<Vec<String>>,
    /// Merge into longer buckets
    #[arg(long, value_name = "SIZE")]
    pub bucket: Option<Period>,
    /// Show only these measures
    #[arg(long, value_name = "MEASURE,...", value_delimiter = ',')]
    pub measures: Vec<String>,
    /// The N rows with the greatest value of a measure, greatest first
    #[arg(long, value_name = "N", conflicts_with = "limit")]
    pub top: Option<usize>,
    /// The measure that --top goes by [default: the first shown]
    #[arg(long, value_name = "MEASURE", requires = "top")]
    pub sort: Option<String>,
    /// The first N rows, in the order of bucket and key
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
    All,
}

pub struct Question {
    /// The whole rollup.
    pub stored: Arc<Shape>,
    /// The rollup with only the measures that are asked for.
    pub source: Arc<Shape>,
    /// A rollup whose rows would be the answer.
    pub result: Arc<Shape>,
    /// The stored buckets that are asked for.
    pub range: Range<i64>,
    /// The stored bucket of the instant at which the range ends.
    pub bucket_at_end: Option<i64>,
    /// For each `group_by` field, the value that it must have.
    pub keys: Vec<Option<OwnedValue>>,
    /// The positions in `group_by` of the fields that the answer keeps.
    pub by: Vec<usize>,
    /// How many rows, and the position of the measure that ranks them.
    pub top: Option<(usize, usize)>,
    pub limit: usize,
    /// Where the answer differs from what was literally asked.
    pub notes: Vec<String>,
}

impl Question {
    pub fn new(rollup: &Arc<Rollup>, request: &QueryOptions) -> Result<Self> {
        let fields: Vec<_> = rollup.group_by.iter().map(|at| &*rollup.fields[*at].name).collect();
        let by = match &request.by {
            Some(names) => positions("`group_by` field", names, &fields)?,
            None => (0..fields.len()).collect(),
        };
        let mut source = Rollup::clone(rollup);
        let chosen = positions("measure", &request.measures, &measure_names(rollup))?;
        if !chosen.is_empty() {
            source.measures = chosen.iter().map(|at| rollup.measures[*at].clone()).collect();
        }
        let sort = positions("measure", request.sort.as_slice(), &measure_names(&source))?;
        let result = Rollup {
            bucket: request.bucket.map_or(Ok(rollup.bucket), |period| period.size_for(rollup))?,
            group_by: by.iter().map(|at| rollup.group_by[*at]).collect(),
            ..source.clone()
        };

        let mut keys = vec![None; fields.len()];
        for key in &request.key {
            let refused =
                |cause: &str| Error::usage(format!("the key {key:?} is invalid: {cause}"));
            let (name, text) = key.split_once('=').ok_or_else(|| refused("write FIELD=VALUE"))?;
            let at = position("`group_by` field", name, &fields)?;
            let value = rollup.fields[rollup.group_by[at]].parse_text(text);
            if keys[at].replace(value.map_err(|cause| refused(&cause))?).is_some() {
                return Err(refused("its field already has a value"));
            }
        }
        let (from, to) = times(rollup, request)?;
        let mut bucketer = Bucketer::new(rollup);
        let first = from.map_or(i64::MIN, |time| bucketer.bucket(time));
        Ok(Self {
            stored: Shape::of(rollup),
            source: Shape::of(&Arc::new(source)),
            result: Shape::of(&Arc::new(result)),
            range: first..to.map_or(i64::MAX, |time| bucketer.bucket(time - 1) + 1),
            bucket_at_end: to.map(|time| bucketer.bucket(time)),
            keys,
            by,
            top: request.top.map(|rows| (rows, sort.first().copied().unwrap_or(0))),
            limit: request.limit.unwrap_or(usize::MAX),
            notes: [("begins", from), ("ends", to)]
                .into_iter()
                .filter_map(|(end, time)| widening(rollup, end, time?))
                .collect(),
        })
    }

    pub fn changes_bucket(&self) -> bool {
        self.result.rollup.bucket != self.source.rollup.bucket
    }

    /// From a stored bucket to the answer's.
    pub fn rebucketer(&self) -> impl FnMut(i64) -> i64 + use<> {
        // A bucket of a day or more is named by its date, as if that were in UTC.
        let zone = match self.source.rollup.bucket {
            Some(BucketSize::Seconds(_)) => self.source.rollup.time_zone.clone(),
            _ => TimeZone::UTC,
        };
        let changes = self.changes_bucket();
        let mut bucketer = Bucketer::of(self.result.rollup.bucket, zone);
        move |bucket| if changes { bucketer.bucket(bucket) } else { bucket }
    }
}

impl Period {
    /// Refuses one that would have to split stored buckets.
    fn size_for(self, rollup: &Rollup) -> Result<Option<BucketSize>> {
        use BucketSize::{Day, Month, Seconds, Week};
        let wanted = match self {
            Self::All => return Ok(None),
            Self::Hour => Seconds(3600),
            Self::Day => Day,
            Self::Week => Week,
            Self::Month => Month,
        };
        let fits = match (rollup.bucket, wanted) {
            (Some(Seconds(stored)), Seconds(wanted)) => wanted % stored == 0,
            (Some(Seconds(_)), _) | (Some(Day), Week | Month) => true,
            (stored, _) => stored == Some(wanted),
        };
        fits.then_some(Some(wanted)).ok_or_else(|| {
            let (name, period) = (&rollup.name, format!("{self:?}").to_lowercase());
            Error::Usage(
                Problem::new(format!(
                    "the rows of {name} can't be regrouped by {period}, since one can span several"
                ))
                .help(format!(
                    "choose a longer bucket or `all`, or add a rollup with `bucket = \"{period}\"`"
                )),
            )
        })
    }
}

fn measure_names(rollup: &Rollup) -> Vec<&str> {
    rollup.measures.iter().map(|measure| measure.name.as_str()).collect()
}

fn position(what: &str, name: &str, known: &[&str]) -> Result<usize> {
    let found = known.iter().position(|known| *known == name);
    found.ok_or_else(|| unknown(what, name, known.iter().copied()))
}

/// Each one once, in the order given.
fn positions(what: &str, names: &[String], known: &[&str]) -> Result<Vec<usize>> {
    let names = names.iter().filter(|name| !name.is_empty());
    let found = names.map(|name| position(what, name, known));
    Ok(found.collect::<Result<indexmap::IndexSet<_>>>()?.into_iter().collect())
}

/// `from` and `to`.
fn times(rollup: &Rollup, request: &QueryOptions) -> Result<(Option<i64>, Option<i64>)> {
    let instant = |text: &String| match parse_instant(text, &rollup.time_zone) {
        Ok(_) if rollup.bucket.is_none() => Err(Error::Usage(
            Problem::new(format!("{} has no buckets, so it can't be read by time", rollup.name))
                .help("leave out `from` and `to`"),
        )),
        Ok(instant) => Ok(instant.as_microsecond()),
        Err(problem) => Err(Error::Usage(problem)),
    };
    let from = request.from.as_ref().map(instant).transpose()?;
    let to = request.to.as_ref().map(instant).transpose()?;
    if from.zip(to).is_some_and(|(from, to)| from >= to) {
        return Err(Error::Usage(
            Problem::new("the range is empty")
                .help("`to` is left out of it, so it must be later than `from`"),
        ));
    }
    Ok((from, to))
}

fn widening(rollup: &Rollup, end: &str, time: i64) -> Option<String> {
    let mut bucketer = Bucketer::new(rollup);
    let bucket = bucketer.bucket(time);
    (bucketer.bucket(time - 1) == bucket).then(|| {
        let bucket = show_bucket(rollup, bucket);
        format!("the range {end} inside the bucket {bucket}, which is read whole")
    })
}
